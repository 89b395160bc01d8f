import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { ARGUMENT_MODES } from '../../core/audit-entry.ts';
import type { AuditArguments } from '../../core/audit-entry.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { sampleOfTemplate, type UriPattern } from '../../mcp/uri-pattern.ts';
import { looseForms, MAX_URI_LENGTH } from '../../mcp/uri.ts';
import { AffixIndex } from './affix-index.ts';
import { conditionsOf } from './capability-rule.ts';
import type { CapabilityRule } from './capability-rule.ts';
import { fitsPattern } from './names.ts';

/** The entries that a capability must satisfy. */
export interface Requirement {
  /** The entry that names the capability most closely comes first. */
  readonly entries: readonly CapabilityRule[];
  /** What a server could take the capability for: the loose forms of a URI, or the case-folded name. */
  readonly forms: readonly string[];
  /** The distinct permissions, as records show them. */
  readonly permission: string;
  readonly scopes: readonly string[];
  /** The marks that a call sets. */
  readonly marks: readonly string[];
  /** Whether a flow rule or a condition depends on the principal's marks. */
  readonly readsMarks: boolean;
  /** Where the entries disagree, the mode that reveals least. */
  readonly auditArguments: AuditArguments | undefined;
}

export type Undeclared = 'undeclared_capability' | 'unsafe_name';

interface PatternEntry {
  readonly entry: CapabilityRule;
  readonly pattern: Pick<UriPattern, 'matches' | 'matchesLoosely'>;
}

const MAX_NAME_LENGTH = 512;
const UNSAFE_NAME = /^\s|\s$|[\p{Cc}\p{Cf}\p{Cs}]/u;

/** The entries of one kind on one upstream. */
export class CapabilityTable {
  readonly permissions: ReadonlySet<string>;
  /** A digest that changes when an entry's key or permission does. */
  readonly fingerprint: string;
  readonly #literal = new Map<string, CapabilityRule>();
  readonly #literalByForm = new Map<string, CapabilityRule[]>();
  readonly #patterns: PatternEntry[] = [];
  readonly #exactIndex = new AffixIndex();
  readonly #looseIndex = new AffixIndex();
  readonly #remembered = new LRUCache<string, Requirement | Undeclared>({
    maxSize: 4_000_000,
    sizeCalculation: (_, name) => name.length + 200,
  });
  readonly #kind: Kind;
  readonly entries: readonly CapabilityRule[];

  constructor(kind: Kind, entries: readonly CapabilityRule[]) {
    this.#kind = kind;
    this.entries = entries;
    this.permissions = new Set(entries.map((entry) => entry.permission));
    this.fingerprint = hash('sha256', JSON.stringify(entries.map((each) => [each.key, each.permission])));
    for (const entry of entries) {
      const pattern = entry.pattern ?? (entry.key.includes('*') ? namePattern(entry.key) : undefined);
      if (pattern) this.#patterns.push({ entry, pattern });
      else {
        this.#literal.set(entry.key, entry);
        for (const form of this.formsOf(entry.key) ?? [])
          this.#literalByForm.getOrInsert(foldCase(form), []).push(entry);
      }
    }
    // The order in the file never matters: the longer pattern is taken as the closer one.
    this.#patterns.sort(
      ({ entry: a }, { entry: b }) => b.key.length - a.key.length || (a.key < b.key ? -1 : 1),
    );
    for (const [id, { entry }] of this.#patterns.entries()) {
      const { start, looseStarts } = entry.pattern ?? {};
      const parts = entry.key.split('*');
      const [first = '', last = ''] = start === undefined ? [parts[0], parts.at(-1)] : [start];
      this.#exactIndex.add(id, first, last);
      for (const loose of looseStarts ?? [foldCase(first)]) this.#looseIndex.add(id, loose, foldCase(last));
    }
  }

  requirementOf({ name, template }: Capability): Requirement | Undeclared {
    if (name.length > MAX_URI_LENGTH) return 'unsafe_name';
    const subject = template ? sampleOfTemplate(name) : name;
    let requirement = this.#remembered.get(subject);
    if (!requirement) this.#remembered.set(subject, (requirement = this.#find(subject)));
    return requirement;
  }

  /** The forms of a name or URI, or `undefined` if no request may use it. */
  formsOf(name: string): string[] | undefined {
    if (this.#kind === 'resource') return looseForms(name);
    return name && name.length <= MAX_NAME_LENGTH && !UNSAFE_NAME.test(name) ? [foldCase(name)] : undefined;
  }

  #candidates(index: AffixIndex, name: string): PatternEntry[] {
    return index.candidates(name).flatMap((id) => this.#patterns[id] ?? []);
  }

  #find(name: string): Requirement | Undeclared {
    const forms = this.formsOf(name);
    if (!forms) return 'unsafe_name';

    const literal = this.#literal.get(name);
    const found = new Set(literal ? [literal] : []);
    for (const { entry, pattern } of this.#candidates(this.#exactIndex, name))
      if (pattern.matches(name)) found.add(entry);
    if (found.size === 0) return 'undeclared_capability';

    for (const folded of forms.map(foldCase)) {
      const patterns = this.#candidates(this.#looseIndex, folded).filter(({ pattern }) =>
        pattern.matchesLoosely(folded),
      );
      const loose = [...(this.#literalByForm.get(folded) ?? []), ...patterns.map(({ entry }) => entry)];
      // A server could take the URI for this form, and no entry declares that.
      if (loose.length === 0) return 'undeclared_capability';
      for (const entry of loose) found.add(entry);
    }
    return requirementFrom([...found], forms);
  }
}

export function requirementFrom(entries: readonly CapabilityRule[], forms: readonly string[]): Requirement {
  return {
    entries,
    forms,
    permission: [...new Set(entries.map((entry) => entry.permission))].join(' '),
    scopes: [...new Set(entries.flatMap((entry) => entry.scopes))],
    marks: entries.flatMap((entry) => entry.marks),
    readsMarks: entries.some(
      (entry) => entry.refuseAfter.length > 0 || conditionsOf(entry).some((each) => each.readsMarks),
    ),
    auditArguments: ARGUMENT_MODES.find((mode) => entries.some((entry) => entry.auditArguments === mode)),
  };
}

function namePattern(key: string): PatternEntry['pattern'] {
  const exact = key.split('*');
  const loose = exact.map(foldCase);
  return {
    matches: (name) => fitsPattern(exact, name),
    matchesLoosely: (folded) => fitsPattern(loose, folded),
  };
}
