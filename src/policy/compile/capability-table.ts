import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { ARGUMENT_MODES } from '../../core/audit-entry.ts';
import type { AuditArguments } from '../../core/audit-entry.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { SkillIndex } from '../../mcp/skills.ts';
import { sampleOfTemplate } from '../../mcp/uri-pattern.ts';
import { looseForms, MAX_URI_LENGTH, withInnerSlashesKept } from '../../mcp/uri.ts';
import { conditionsOf, permissionOnly } from './capability-rule.ts';
import type { CapabilityRule, HidingRule } from './capability-rule.ts';
import { formsOf, KeyIndex } from './key-index.ts';
import type { Keyed } from './key-index.ts';
import type { PinnedLinks } from './pinned-links.ts';
import { skillKeyFinder } from './skill-keys.ts';

/** The ways in which servers could read the name or URI of a capability. */
export interface Spellings {
  /** The name or URI as it is written, or for a template a URI that stands for all its instances. */
  readonly subject: string;
  /** The loose forms of a URI, or the case-folded name. */
  readonly forms: readonly string[];
  /** The distinct forms with case folded. */
  readonly folded: readonly string[];
  /** The folded forms that an entry matches. That is all of them, unless a URI has a slash inside a segment. */
  readonly declared: readonly string[];
}

/** The entries that a capability must satisfy. */
export interface Requirement extends Spellings {
  /** The entry that names the capability most closely comes first. */
  readonly entries: readonly CapabilityRule[];
  /** The distinct permissions, as records show them. */
  readonly permission: string;
  readonly scopes: readonly string[];
  /** The marks that a call sets. */
  readonly marks: readonly string[];
  /** Whether a flow rule or a condition depends on the principal's marks. */
  readonly readsMarks: boolean;
  /** Where the entries disagree, the mode that reveals least. */
  readonly auditArguments: AuditArguments | undefined;
  /** For the view of an MCP App, the tools that it follows, and whether no entry declares the view by itself. */
  readonly follows?: readonly string[];
  readonly followsOnly?: boolean;
  /** The `SKILL.md` of each pinned skill whose directory holds the resource. A guard that removes one removes this too. */
  readonly skills?: readonly Spellings[];
}

export type Undeclared = 'undeclared_capability' | 'unsafe_name';

type Found = Requirement | HidingRule | Undeclared;

const isRequirement = (found: Found) => typeof found === 'object' && 'entries' in found;

/** The entries of one kind on one upstream. */
export class CapabilityTable {
  readonly entries: readonly CapabilityRule[];
  readonly hiding: readonly HidingRule[];
  readonly permissions: ReadonlySet<string>;
  /** A digest that changes when a change to the entries could change what someone is shown. */
  readonly fingerprint: string;
  /** The views of MCP Apps, each with its tools. */
  readonly views: ReadonlyMap<string, readonly string[]>;
  readonly #kind: Kind;
  readonly #pinnedSkills: SkillIndex;
  readonly #skillKeysAround: (folded: readonly string[]) => (CapabilityRule | HidingRule)[];
  readonly #index: KeyIndex<CapabilityRule>;
  readonly #hidingIndex: KeyIndex<HidingRule>;
  readonly #remembered = new LRUCache<string, Found>({ maxSize: 8_000_000, sizeCalculation: sizeOf });
  readonly #alone = new Map<CapabilityRule, boolean>();

  constructor(
    kind: Kind,
    entries: readonly CapabilityRule[],
    hiding: readonly HidingRule[],
    links?: PinnedLinks,
  ) {
    this.#kind = kind;
    this.entries = entries;
    this.hiding = hiding;
    this.#index = new KeyIndex(kind, entries);
    this.#hidingIndex = new KeyIndex(kind, hiding);
    this.views = new Map(Object.entries(links?.views ?? {}));
    this.#pinnedSkills = new SkillIndex(links?.skills ?? []);
    this.#skillKeysAround = skillKeyFinder(kind === 'resource' ? [...entries, ...hiding] : []);
    this.permissions = new Set(entries.map((entry) => entry.permission));
    const shown = entries.map((entry) => [entry.key, kind === 'resource' ? entry.demands : entry.permission]);
    this.fingerprint = hash('sha256', JSON.stringify([shown, hiding.map(({ key }) => key), links]));
  }

  /** What `false` hides counts as undeclared. */
  requirementOf(capability: Capability): Requirement | Undeclared {
    const found = this.#lookUp(capability);
    return typeof found === 'string' || 'entries' in found ? found : 'undeclared_capability';
  }

  /** The entry that hides a capability on purpose, if one does. */
  hiddenBy(capability: Capability): HidingRule | undefined {
    const found = this.#lookUp(capability);
    return typeof found === 'string' || 'entries' in found ? undefined : found;
  }

  #lookUp({ name, template }: Capability): Found {
    if (name.length > MAX_URI_LENGTH) return 'unsafe_name';
    const subject = template ? sampleOfTemplate(name) : name;
    let found = this.#remembered.get(subject);
    if (!found) this.#remembered.set(subject, (found = this.#findWithSkills(subject)));
    return found;
  }

  /** A file in a skill's directory is hidden from whoever may not read the skill's `SKILL.md`. */
  #findWithSkills(subject: string): Found {
    const own = this.#find(subject);
    if (!isRequirement(own)) return own;
    const around = this.#pinnedSkills.holding(subject).map((skill) => this.#find(skill));
    const keys = this.#skillKeysAround(own.folded);
    if (around.length + keys.length === 0) return own;
    const closed = around.find((each) => !isRequirement(each)) ?? keys.find((key) => !('permission' in key));
    if (closed) return closed;
    const skills = around.filter(isRequirement);
    const asked = [...skills.flatMap(({ entries }) => entries), ...keys.filter((key) => 'permission' in key)];
    const further = new Map(asked.map((entry) => [entry.permission, entry]));
    for (const { permission } of own.entries) further.delete(permission);
    const entries = [...own.entries, ...further.values().map(permissionOnly)];
    return { ...own, ...requirementFrom(entries, own), skills };
  }

  #find(subject: string): Found {
    const forms = formsOf(this.#kind, subject);
    if (!forms) return 'unsafe_name';
    const foldedByForm = new Map(forms.map((form) => [form, foldCase(form)]));
    const folded = [...new Set(foldedByForm.values())];
    const hiding = this.#hidingIndex.any(subject, folded);
    if (hiding) return hiding;

    const exact = this.#index.exact(subject);
    const follows = this.views.get(subject);
    if (exact.length === 0 && !follows) return 'undeclared_capability';
    const loose = folded.map((form) => this.#index.loose(form));
    const entries = [...new Set([...exact, ...loose.flat()])];
    if (follows) {
      const requirement = requirementFrom(entries, { subject, forms, folded, declared: folded });
      return { ...requirement, follows, followsOnly: exact.length === 0 };
    }
    const declared = folded.filter((_, at) => loose[at]?.length);
    const isDeclared = (form: string) => declared.includes(foldedByForm.get(form) ?? foldCase(form));
    // A server could take the URI for any of its forms, so as a rule an entry must declare each.
    if (declared.length < folded.length && !this.#formsWithSlashAsData(subject, exact)?.every(isDeclared))
      return 'undeclared_capability';
    return requirementFrom(entries, { subject, forms, folded, declared });
  }

  /**
   * The forms of a URI such as `user://team%2Fann/profile`, if its encoded slashes can be taken as data. A server
   * that decodes first would see a longer path, so they cannot where that may be a file, or near a narrower entry.
   */
  #formsWithSlashAsData(uri: string, exact: readonly CapabilityRule[]): string[] | undefined {
    const kept = withInnerSlashesKept(uri);
    if (kept === uri || /^file:/i.test(uri)) return undefined;
    const isAlone = (entry: CapabilityRule) =>
      this.#alone.getOrInsertComputed(entry, () => {
        const others = [...this.hiding, ...this.entries.filter(({ demands }) => demands !== entry.demands)];
        const starts = startsOf(entry);
        return !others.flatMap(startsOf).some((other) => starts.some((start) => other.startsWith(start)));
      });
    return exact.every(isAlone) ? looseForms(kept) : undefined;
  }
}

/** The plain text with which each form of a resource entry's key starts. */
const startsOf = ({ key, pattern }: Keyed) => pattern?.looseStarts ?? (looseForms(key) ?? []).map(foldCase);

/** Normalising can make a URI eighteen times longer, so its forms count too. */
function sizeOf(found: Found, subject: string): number {
  const forms = typeof found === 'object' && 'forms' in found ? [...found.forms, ...found.folded] : [];
  return forms.reduce((sum, form) => sum + form.length, 400 + subject.length);
}

/** The requirement of what no entry declares. */
export const NO_REQUIREMENT = requirementFrom([], { subject: '', forms: [], folded: [], declared: [] });

function requirementFrom(entries: readonly CapabilityRule[], spellings: Spellings): Requirement {
  const { subject, forms, folded, declared } = spellings;
  return {
    entries,
    subject,
    forms,
    folded,
    declared,
    permission: [...new Set(entries.map((entry) => entry.permission))].join(' '),
    scopes: [...new Set(entries.flatMap((entry) => entry.scopes))],
    marks: entries.flatMap((entry) => entry.marks),
    readsMarks: entries.some(
      (entry) => entry.refuseAfter.length > 0 || conditionsOf(entry).some((each) => each.readsMarks),
    ),
    auditArguments: ARGUMENT_MODES.find((mode) => entries.some((entry) => entry.auditArguments === mode)),
  };
}
