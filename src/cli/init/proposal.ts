import { compareText } from '../../config/lock-write.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { patternOfTemplate, UriPattern } from '../../mcp/uri-pattern.ts';
import { CapabilityTable } from '../../policy/compile/capability-table.ts';
import { PERMISSION_KEY } from '../../upstream/conventions.ts';
import { keyOf } from '../../upstream/pinning/digest.ts';
import type { Snapshot } from '../pin/snapshot.ts';

interface ProposedEntry {
  readonly kind: Kind;
  readonly key: string;
  readonly permission: string;
  readonly description: string | undefined;
}

export interface Proposal {
  readonly entries: readonly ProposedEntry[];
  /** The capabilities that get no entry, and so cannot be reached. */
  readonly leftOut: readonly { readonly capability: Capability; readonly why: string }[];
  readonly roles: { readonly reader: readonly string[]; readonly editor: readonly string[] };
}

/** A server may name a permission, but not `*`, one of the gateway's own, or the `self` of approvers. */
const DECLARABLE = /^(?!gatehouse:|self$)\w[\w.:/-]{0,99}$/i;
const READING = /(^|[:./_-])read$/i;
/** YAML allows a key 1,024 characters, and an escaped one takes six. */
const MAX_KEY_LENGTH = 1000;

/** One exact entry for each capability. The permissions rest on the server's word, so a person has to review them. */
export function propose(upstream: string, { definitions, ambiguous }: Snapshot): Proposal {
  const prefix = upstream.toLowerCase() === 'gatehouse' ? 'server' : upstream;
  const entries = new Map<string, ProposedEntry>();
  const twice = 'it is listed twice, with different definitions';
  const leftOut = ambiguous.map((capability) => ({ capability, why: twice }));
  const writing = new Set<string>();
  for (const { capability, definition } of definitions) {
    const { kind, name, template } = capability;
    const key = template ? patternOfTemplate(name) : name;
    const why = whyUnfit(capability, key);
    if (why) {
      leftOut.push({ capability, why });
      continue;
    }
    const level = levelOf(kind, definition);
    const permission = declaredPermission(definition) ?? `${prefix}:${level ?? 'write'}`;
    if (level !== undefined && level !== 'read') writing.add(permission);
    const description = [definition.description, definition.title].find((each) => typeof each === 'string');
    // Two templates can come to one key. The stricter permission, which a reader lacks, then wins.
    const identity = keyOf({ kind, name: key });
    if (!entries.has(identity) || !READING.test(permission))
      entries.set(identity, { kind, key, permission, description });
  }
  const editor = [...new Set([...entries.values()].map(({ permission }) => permission))].sort();
  const reader = editor.filter((permission) => READING.test(permission) && !writing.has(permission));
  const sorted = [...entries.values()].sort((a, b) => compareText(a.key, b.key));
  return { entries: sorted, leftOut, roles: { reader, editor } };
}

export function declaredPermission(definition: JsonObject): string | undefined {
  const declared = valueAt(definition, ['_meta', PERMISSION_KEY]);
  return typeof declared === 'string' && DECLARABLE.test(declared) ? declared : undefined;
}

/** What a capability may do, going by its hints. It is `undefined` for a tool that has none. */
function levelOf(kind: Kind, definition: JsonObject): 'read' | 'write' | 'destructive' | undefined {
  if (kind !== 'tool') return 'read';
  const readOnly = valueAt(definition, ['annotations', 'readOnlyHint']);
  const destructive = valueAt(definition, ['annotations', 'destructiveHint']);
  if (destructive === true) return 'destructive';
  if (readOnly === true) return 'read';
  return readOnly === false || destructive === false ? 'write' : undefined;
}

function whyUnfit({ kind, name, template }: Capability, key: string): string | undefined {
  if (key.replaceAll(/[^ -~]|["'\\]/g, '\\u0000').length > MAX_KEY_LENGTH)
    return 'its name is too long for a key';
  const literal = template ? name.replaceAll(/\{[^{}]*\}/g, '') : name;
  if (literal.includes('*') || (kind === 'resource' && /[{}]/.test(literal)))
    return 'an entry with its name would be read as a pattern';
  if (key !== key.trim() || key === '__proto__' || key === '<<') return 'its name cannot be a key';
  if (kind === 'resource' && /[{}*]/.test(key)) return new UriPattern(key).fault;
  return new CapabilityTable(kind, []).formsOf(key) ? undefined : 'no request may use its name';
}
