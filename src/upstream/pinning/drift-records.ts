import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import { foldCase } from '../../core/text/fold.ts';
import { MAX_URI_LENGTH } from '../../mcp/uri.ts';
import { digestOf, excerptOf, INSTRUCTIONS, keyOf } from './digest.ts';
import type { DriftReport } from './drift-report.ts';
import type { DriftedDefinition } from './pins.ts';
import { closestVariant, compatibleVariant } from './variants.ts';
import type { Pin } from './variants.ts';

/** Who was shown a definition: the gateway in a listing of its own, or a client. */
type SeenBy = 'gateway' | 'client';

/** The templates, or the skills, that are refused because they differ from the lock. */
export interface DriftedNames {
  readonly changed: readonly string[];
  readonly added: readonly string[];
  /** Whether the server has more new ones than are tracked. */
  readonly more: boolean;
}

/** One sighting of a definition that the lock does not hold. */
export interface Mismatch {
  /** The key of its record. */
  readonly key: string;
  /** The pinned variant that could be shown in its place. */
  readonly standIn: JsonObject | undefined;
}

/** How many new definitions of each group are tracked. The rest share the record `server:more-<group>`. */
const MAX_NEW = { names: 1000, templates: 100, skills: 1000 };
type Group = keyof typeof MAX_NEW;
const groupOf = ({ template, skill }: Capability): Group =>
  template ? 'templates' : skill ? 'skills' : 'names';
const overflowKey = (group: Group) => `server:more-${group}`;

const MAX_LABEL_LENGTH = 300;
const MAX_DIGESTS = 8;
const TOO_MANY = 'too many';

interface DriftRecord {
  readonly capability: Capability | undefined;
  readonly label: string;
  /** The digest and the text of the latest sighting. */
  latest?: string;
  offered?: string;
  pinned?: string | undefined;
  /** Whether every sighting had a pinned variant that can stand in for it. */
  compatible: boolean;
  readonly shownToGateway: Set<string>;
  /** While a digest is here, a clean listing by the gateway does not end the drift. */
  readonly shownOnlyToClients: Set<string>;
}

/** What has been seen to differ from the lock on one upstream, in bounded memory. */
export class DriftRecords {
  readonly #records = new Map<string, DriftRecord>();
  /** The pinned tools and prompts that are refused, case folded, since a server may not tell spellings apart. */
  readonly #blocked = new Set<string>();
  /** The keys of the templates and skills that are refused, which take other URIs with them. */
  readonly #blockedUris = new Set<string>();
  readonly #newCounts = new Map<Group, number>();
  #pins: ReadonlyMap<string, Pin> = new Map();
  #pinnedFolded: ReadonlySet<string> = new Set();
  #showPinned = false;
  readonly #report: DriftReport;
  readonly #onChange: () => void;

  /** `onChange` is called when something that was allowed may now be refused, or the reverse. */
  constructor(report: DriftReport, onChange: () => void) {
    this.#report = report;
    this.#onChange = onChange;
  }

  get size(): number {
    return this.#records.size;
  }

  get all(): DriftedDefinition[] {
    return Array.from(this.#records.values(), (record) => {
      const { label, pinned, offered } = record;
      return { capability: label, refused: this.#refuses(record), pinned, offered };
    });
  }

  refusedIn(group: 'templates' | 'skills'): DriftedNames {
    const found = [...this.#blockedUris].flatMap((key) => this.#records.get(key)?.capability ?? []);
    const names = (pinned: boolean) =>
      found.flatMap((each) =>
        groupOf(each) === group && this.#pins.has(keyOf(each)) === pinned ? each.name : [],
      );
    return { changed: names(true), added: names(false), more: this.#records.has(overflowKey(group)) };
  }

  /** How a key stands against the lock. Drift in another spelling of a name counts against it too. */
  statusOf(key: string): 'pinned' | 'changed' | 'unpinned' {
    if (!this.#pins.has(key)) return 'unpinned';
    const blocked =
      this.#records.size > 0 && (this.#blockedUris.has(key) || this.#blocked.has(foldCase(key)));
    return blocked ? 'changed' : 'pinned';
  }

  /** Compares a definition, or the instructions, with the lock, and records it if it differs. */
  observe(capability: Capability | undefined, definition: JsonObject, seenBy: SeenBy): Mismatch | undefined {
    const key = capability ? keyOf(capability) : INSTRUCTIONS;
    const [pin, digest] = [this.#pins.get(key), digestOf(definition)];
    if (pin?.variants.has(digest)) return undefined;
    if (capability && !pin && !this.#records.has(key) && !this.#hasRoomFor(key, capability)) {
      const overflow = overflowKey(groupOf(capability));
      this.#record(overflow, undefined, overflow, seenBy, false);
      return { key: overflow, standIn: undefined };
    }
    const standIn = pin && compatibleVariant(pin, definition);
    const record = this.#record(key, capability, digest, seenBy, standIn !== undefined);
    if (record.latest !== digest) {
      const pinned = pin && closestVariant([...pin.variants.values()], definition);
      Object.assign(record, {
        latest: digest,
        offered: excerptOf(definition),
        pinned: pinned && excerptOf(pinned),
      });
    }
    return { key, standIn: this.#showPinned ? standIn : undefined };
  }

  /** Ends the drift that a complete listing shows to be reverted. A pinned definition that is only absent keeps its own. */
  clearReverted(listed: ReadonlySet<string>, mismatches: readonly Mismatch[]): void {
    const found = Map.groupBy(mismatches, ({ key }) => key);
    this.#clear((key, record) => {
      if (record.shownOnlyToClients.size > 0 || (this.#pins.has(key) && !listed.has(key))) return false;
      record.compatible ||= found.get(key)?.every(({ standIn }) => standIn) ?? false;
      return !found.has(key);
    });
  }

  /** Switches to a new lock. With `willList`, drift that the new lock may or may not cover is left to the next listing. */
  pin(pins: ReadonlyMap<string, Pin>, showPinned: boolean, willList: boolean): void {
    const before = this.#pins;
    this.#pins = pins;
    this.#pinnedFolded = new Set(pins.keys().map(foldCase));
    this.#showPinned = showPinned;
    this.#clear((key, { capability, latest = '', shownOnlyToClients }) => {
      if (!capability && key !== INSTRUCTIONS) return true;
      const pin = pins.get(key);
      if (digestsOf(pin) === digestsOf(before.get(key))) return false;
      shownOnlyToClients.clear();
      return pin !== undefined && (pin.variants.has(latest) || !willList);
    });
  }

  reset(): void {
    this.#clear(() => true);
  }

  #refuses({ compatible }: DriftRecord): boolean {
    return !(compatible && this.#showPinned);
  }

  #hasRoomFor(key: string, capability: Capability): boolean {
    if (capability.name.length > MAX_URI_LENGTH) return false;
    const [group, folded] = [groupOf(capability), foldCase(key)];
    if ((this.#newCounts.get(group) ?? 0) < MAX_NEW[group]) return true;
    return group === 'names' && this.#pinnedFolded.has(folded) && !this.#blocked.has(folded);
  }

  #record(
    key: string,
    capability: Capability | undefined,
    digest: string,
    seenBy: SeenBy,
    compatible: boolean,
  ) {
    const record = this.#records.getOrInsertComputed(key, () => {
      const label = (capability ? capabilityLabel(capability) : key).slice(0, MAX_LABEL_LENGTH);
      this.#report.add(this.#pins.has(key) ? 'changed' : 'new', capability?.kind, label);
      this.#countIfNew(key, capability);
      return { capability, label, compatible, shownToGateway: new Set(), shownOnlyToClients: new Set() };
    });
    const { shownToGateway, shownOnlyToClients } = record;
    if (seenBy === 'gateway') {
      if (shownToGateway.size >= MAX_DIGESTS) shownToGateway.clear();
      shownToGateway.add(digest);
      shownOnlyToClients.delete(digest);
    } else if (!shownToGateway.has(digest))
      shownOnlyToClients.add(shownOnlyToClients.size < MAX_DIGESTS ? digest : TOO_MANY);
    record.compatible &&= compatible;
    if (this.#block(key, record)) this.#onChange();
    return record;
  }

  #countIfNew(key: string, capability: Capability | undefined): void {
    if (!capability || this.#pins.has(key)) return;
    const group = groupOf(capability);
    this.#newCounts.set(group, (this.#newCounts.get(group) ?? 0) + 1);
  }

  /** Puts a record in force, and says whether that refuses anything more. A new tool was refused before it was seen. */
  #block(key: string, record: DriftRecord): boolean {
    if (!this.#refuses(record) || key === INSTRUCTIONS || key === overflowKey('names')) return false;
    const isName = record.capability && groupOf(record.capability) === 'names';
    const [blocked, entry] = isName ? [this.#blocked, foldCase(key)] : [this.#blockedUris, key];
    if (blocked.has(entry) || (isName && !this.#pinnedFolded.has(entry))) return false;
    blocked.add(entry);
    return true;
  }

  #clear(isOver: (key: string, record: DriftRecord) => boolean): void {
    const refusing = () => this.#blocked.size + this.#blockedUris.size;
    const before = refusing();
    for (const each of [this.#blocked, this.#blockedUris, this.#newCounts]) each.clear();
    for (const [key, record] of this.#records) {
      if (isOver(key, record)) {
        this.#records.delete(key);
        this.#report.add('cleared', record.capability?.kind, record.label);
      } else {
        this.#countIfNew(key, record.capability);
        this.#block(key, record);
      }
    }
    if (refusing() !== before) this.#onChange();
  }
}

export const digestsOf = (pin: Pin | undefined) => pin?.variants.keys().toArray().join();
