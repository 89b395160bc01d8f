import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { MAX_URI_LENGTH } from '../../mcp/uri.ts';
import { keyOf } from './digest.ts';
import type { DriftReport } from './drift-report.ts';
import type { DriftedTemplates } from './templates.ts';

/** Who was shown a definition: the gateway in a listing of its own, or a client. */
export type SeenBy = 'gateway' | 'client';

/** Keys for drift that belongs to no one capability. Each is also its own label. */
export const INSTRUCTIONS = 'server:instructions';
const MORE_NAMES = 'server:more-names';
const MORE_TEMPLATES = 'server:more-templates';

const MAX_NEW_NAMES = 1000;
const MAX_NEW_TEMPLATES = 100;
const MAX_LABEL_LENGTH = 300;
const SEVERAL = 'several';

interface DriftRecord {
  readonly capability: Capability | undefined;
  readonly label: string;
  /** The digest that the lock held when the drift was seen. */
  pinned: string | undefined;
  latest?: string;
  shownToGateway?: string;
  /** A digest that only clients were sent. While it is set, a clean listing by the gateway does not end the drift. */
  shownOnlyToClients?: string | undefined;
}

/** What has been seen to differ from the lock on one upstream, in bounded memory. */
export class DriftRecords {
  readonly #drifts = new Map<string, DriftRecord>();
  /** The pinned tools and prompts that are refused, case folded, since a server may not tell spellings apart. */
  readonly #blocked = new Set<string>();
  #digests: ReadonlyMap<string, string> = new Map();
  #pinnedFolded: ReadonlySet<string> = new Set();
  #newNames = 0;
  #newTemplates = 0;
  readonly #report: DriftReport;
  readonly #onChange: () => void;

  /** `onChange` is called when something that was allowed may now be refused, or the reverse. */
  constructor(report: DriftReport, onChange: () => void) {
    this.#report = report;
    this.#onChange = onChange;
  }

  get size(): number {
    return this.#drifts.size;
  }

  get labels(): string[] {
    return Array.from(this.#drifts.values(), ({ label }) => label);
  }

  get templates(): DriftedTemplates {
    const drifts = [...this.#drifts.values()];
    const names = (pinned: boolean) =>
      drifts.flatMap((each) =>
        each.capability?.template && !!each.pinned === pinned ? each.capability.name : [],
      );
    return { changed: names(true), added: names(false), more: this.#drifts.has(MORE_TEMPLATES) };
  }

  /** Whether a key is pinned, and neither it nor another spelling of it has drifted. */
  matchesLock(key: string): boolean {
    if (!this.#digests.has(key)) return false;
    return this.#drifts.size === 0 || !(this.#drifts.has(key) || this.#blocked.has(foldCase(key)));
  }

  /** Compares a definition, or the instructions, with the lock. Returns the key of its drift record, if it differs. */
  observe(capability: Capability | undefined, digest: string, seenBy: SeenBy): string | undefined {
    const key = capability ? keyOf(capability) : INSTRUCTIONS;
    if (this.#digests.get(key) === digest) return undefined;
    if (!capability || this.#drifts.has(key) || this.#hasRoomFor(key, capability))
      return this.#record(key, capability, digest, seenBy);
    const more = capability.template ? MORE_TEMPLATES : MORE_NAMES;
    return this.#record(more, undefined, more, seenBy);
  }

  /** Ends the drift that a complete listing shows to be reverted. A pinned definition that is only absent keeps its own. */
  clearReverted(listed: ReadonlySet<string>, stillDrifted: ReadonlySet<string>): void {
    this.#clear((key, { pinned, shownOnlyToClients }) => {
      const gone = pinned === undefined || listed.has(key);
      return gone && !stillDrifted.has(key) && shownOnlyToClients === undefined;
    });
  }

  /** Switches to a new lock. With `willList`, drift that the new lock may or may not cover is left to the next listing. */
  pin(digests: ReadonlyMap<string, string>, willList: boolean): void {
    this.#digests = digests;
    this.#pinnedFolded = new Set([...digests.keys()].map(foldCase));
    this.#clear((key, drift) => {
      const pinned = digests.get(key);
      if (key === MORE_NAMES || key === MORE_TEMPLATES) return true;
      if (pinned === drift.pinned) return false;
      Object.assign(drift, { pinned, shownOnlyToClients: undefined });
      return pinned !== undefined && (pinned === drift.latest || !willList);
    });
  }

  reset(): void {
    this.#clear(() => true);
  }

  #hasRoomFor(key: string, { name, template }: Capability): boolean {
    if (this.#digests.has(key)) return true;
    if (name.length > MAX_URI_LENGTH) return false;
    if (template) return this.#newTemplates < MAX_NEW_TEMPLATES;
    const folded = foldCase(key);
    return this.#newNames < MAX_NEW_NAMES || (this.#pinnedFolded.has(folded) && !this.#blocked.has(folded));
  }

  #record(key: string, capability: Capability | undefined, digest: string, seenBy: SeenBy): string {
    const drift = this.#drifts.get(key) ?? this.#create(key, capability);
    drift.latest = digest;
    if (seenBy === 'gateway') {
      drift.shownToGateway = digest;
      if (drift.shownOnlyToClients === digest) drift.shownOnlyToClients = undefined;
    } else if (drift.shownToGateway !== digest) {
      drift.shownOnlyToClients = (drift.shownOnlyToClients ?? digest) === digest ? digest : SEVERAL;
    }
    return key;
  }

  #create(key: string, capability: Capability | undefined): DriftRecord {
    const label = (capability ? capabilityLabel(capability) : key).slice(0, MAX_LABEL_LENGTH);
    const pinned = this.#digests.get(key);
    const drift = { capability, label, pinned };
    this.#drifts.set(key, drift);
    this.#report.add(pinned ? 'changed' : 'new', capability?.kind, label);
    if (this.#count(key, drift)) this.#onChange();
    return drift;
  }

  /** Counts a record, and says whether it refuses anything more. A new tool was refused before it was seen. */
  #count(key: string, { capability, pinned }: DriftRecord): boolean {
    if (!capability) return key === MORE_TEMPLATES;
    if (capability.template) {
      if (!pinned) this.#newTemplates++;
      return true;
    }
    if (!pinned) this.#newNames++;
    const folded = foldCase(key);
    if (!this.#pinnedFolded.has(folded) || this.#blocked.has(folded)) return false;
    this.#blocked.add(folded);
    return true;
  }

  #clear(isOver: (key: string, drift: DriftRecord) => boolean): void {
    const refusing = () => this.#blocked.size + this.#drifts.size - this.#newNames;
    const before = refusing();
    for (const [key, drift] of this.#drifts) {
      if (!isOver(key, drift)) continue;
      this.#drifts.delete(key);
      this.#report.add('cleared', drift.capability?.kind, drift.label);
    }
    this.#blocked.clear();
    this.#newNames = this.#newTemplates = 0;
    for (const [key, drift] of this.#drifts) this.#count(key, drift);
    if (refusing() !== before) this.#onChange();
  }
}
