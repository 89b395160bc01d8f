import { compareText } from '../../config/lock-write.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { appViews } from '../../mcp/apps.ts';
import { SkillIndex } from '../../mcp/skills.ts';
import { PERMISSION_KEY } from '../../upstream/conventions.ts';
import { isPinnable, keyOf } from '../../upstream/pinning/digest.ts';
import type { Snapshot } from '../pin/snapshot.ts';
import { keysOf, shorterKeys, whyUnfit } from './entry-keys.ts';

interface ProposedEntry {
  readonly kind: Kind;
  readonly key: string;
  readonly permission: string;
  readonly audit: string | undefined;
  readonly description: string | undefined;
}

export interface Proposal {
  readonly entries: readonly ProposedEntry[];
  /** The capabilities that get no entry, and so cannot be reached. */
  readonly leftOut: readonly { readonly capability: Capability; readonly why: string }[];
  /** The views of MCP Apps, each with its tools. They need no entry. */
  readonly views: ReadonlyMap<string, ReadonlySet<string>>;
  readonly roles: { readonly reader: readonly string[]; readonly editor: readonly string[] };
}

/** A server may name a permission, but not `*`, one of the gateway's own, or the `self` of approvers. */
const DECLARABLE = /^(?!gatehouse:|self$)\w[\w.:/-]{0,99}$/i;
const READING = /(^|[:./_-])read$/i;

/** Exact entries for each capability. The permissions rest on the server's word, so a person has to review them. */
export function propose(upstream: string, { definitions, ambiguous }: Snapshot): Proposal {
  const prefix = upstream.toLowerCase() === 'gatehouse' ? 'server' : upstream;
  const entries = new Map<string, ProposedEntry>();
  const twice = 'it is listed twice, with different definitions';
  const leftOut = new Map(ambiguous.map((capability) => [keyOf(capability), { capability, why: twice }]));
  const writing = new Set<string>();
  const views = appViews(definitions);
  const resources = [...ambiguous, ...definitions.map(({ capability }) => capability)].filter(
    ({ kind }) => kind === 'resource',
  );
  const shorter = shorterKeys(resources);
  const skills = new SkillIndex(resources.flatMap(({ name, skill }) => (skill ? name : [])));
  for (const { capability, definition } of definitions) {
    const { kind, name, template } = capability;
    if (!isPinnable(capability) && (views.has(name) || skills.holding(name).length > 0)) continue;
    const keys = keysOf(capability);
    const why = keys.map((key) => whyUnfit(capability, key)).find(Boolean);
    if (why) {
      leftOut.set(keyOf(capability), { capability, why });
      continue;
    }
    const level = levelOf(kind, definition);
    const permission = declaredPermission(definition) ?? `${prefix}:${level ?? 'write'}`;
    if (level !== undefined && level !== 'read') writing.add(permission);
    const texts = [
      definition.description,
      definition.title,
      valueAt(definition, ['frontmatter', 'description']),
    ];
    const description = texts.find((each) => typeof each === 'string');
    for (const key of [...keys, ...((template && shorter.get(name)) || [])]) {
      // Two templates or variants can come to one key. The stricter permission, which a reader lacks, then wins.
      const identity = keyOf({ kind, name: key });
      if (!entries.has(identity) || !READING.test(permission))
        entries.set(identity, { kind, key, permission, audit: auditNameOf(definition), description });
    }
  }
  const editor = [...new Set([...entries.values()].map(({ permission }) => permission))].sort();
  const reader = editor.filter((permission) => READING.test(permission) && !writing.has(permission));
  const sorted = [...entries.values()].sort((a, b) => compareText(a.key, b.key));
  return { entries: sorted, leftOut: [...leftOut.values()], views, roles: { reader, editor } };
}

const PATH_ARGUMENT = /^(file_?)?path$/i;
const ID_ARGUMENT = /^(?:([a-z][a-zA-Z]{0,30})(?:_id|Id)|id)$/;

/** Names what a tool touches by its path or its id, if it requires one. */
function auditNameOf({ inputSchema }: JsonObject): string | undefined {
  const required = isObject(inputSchema) && Array.isArray(inputSchema.required) ? inputSchema.required : [];
  const names = required.filter((name) => typeof name === 'string');
  const path = names.find((name) => PATH_ARGUMENT.test(name));
  if (path) return `path:{${path}}`;
  const [id, noun = 'id'] = names.map((name) => ID_ARGUMENT.exec(name)).find(Boolean) ?? [];
  return id && `${noun}:{${id}}`;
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
