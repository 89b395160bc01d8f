import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { MAX_URI_LENGTH } from '../../mcp/uri.ts';
import { keyOf } from './digest.ts';
import type { DriftReport } from './drift-report.ts';
import type { DriftedTemplates } from './templates.ts';

/** Who was shown a definition: the gateway in a listing of its own, or a client. */
export type SeenBy = 'gateway' | 'client';

/** These stand where a capability's key does, and are their own labels. */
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
  /** What the lock held for it at the time. */
  pinned: string | undefined;
  latest: string;
  shownToGateway: string | undefined;
  /** A form that only clients were shown. While there is one, the gateway's own listings prove nothing. */
  shownOnlyToClients: string | undefined;
}

/** What has been seen to differ from the lock on one upstream, in bounded memory. */
export class DriftBook {
  readonly #drifts = new Map<string, DriftRecord>();
  /** The pinned tools and prompts that are refused, case folded, since a server may not tell spellings apart. */
  readonly #blocked = new Set<string>();
  #digests: ReadonlyMap<string, string> = new Map();
  #pinnedFolded: ReadonlySet<string> = new Set();
  #newNames = 0;
  #newTemplates = 0;
  readonly #report: DriftReport;
  /** Is called when something that was allowed may now be refused, or the reverse. */
  readonly #onChange: () => void;

  constructor(report: DriftReport, onChange: () => void) {
    this.#report = report;
    this.#onChange = onChange;
  }

  get size(): number {
    return this.#drifts.size;
  }

  get labels(): string[] {
    return [...this.#drifts.values()].map(({ label }) => label);
  }

  get templates(): DriftedTemplates {
    const drifts = [...this.#drifts.values()];
    const names = (pinned: boolean) =>
      drifts.flatMap((each) =>
        each.capability?.template && !!each.pinned === pinned ? each.capability.name : [],
      );
    return { changed: names(true), added: names(false), more: this.#drifts.has(MORE_TEMPLATES) };
  }

  /** Whether it is in the lock and nothing speaks against it. */
  trusts(key: string): boolean {
    if (!this.#digests.has(key)) return false;
    return this.#drifts.size === 0 || !(this.#drifts.has(key) || this.#blocked.has(foldCase(key)));
  }

  /** Takes note of a definition, or of the instructions. Gives the key under which it has drifted, if it has. */
  see(capability: Capability | undefined, digest: string, witness: SeenBy): string | undefined {
    const key = capability ? keyOf(capability) : INSTRUCTIONS;
    if (this.#digests.get(key) === digest) return undefined;
    if (!capability || this.#drifts.has(key) || this.#hasRoomFor(key, capability))
      return this.#note(key, capability, digest, witness);
    const more = capability.template ? MORE_TEMPLATES : MORE_NAMES;
    return this.#note(more, undefined, more, witness);
  }

  /**
   * After a whole listing of the gateway's own. A change that the gateway itself was shown, and that the server
   * has taken back, is over. A pinned definition that is only absent stays as it was.
   */
  withdraw(listed: ReadonlySet<string>, stillDrifted: ReadonlySet<string>): void {
    this.#clear((key, { pinned, shownOnlyToClients }) => {
      const gone = pinned === undefined || listed.has(key);
      return gone && !stillDrifted.has(key) && shownOnlyToClients === undefined;
    });
  }

  /** Takes another lock. `willList` says that a listing follows, which can settle what is unsure now. */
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

  #note(key: string, capability: Capability | undefined, digest: string, witness: SeenBy): string {
    const drift = this.#drifts.get(key) ?? this.#open(key, capability);
    drift.latest = digest;
    if (witness === 'gateway') {
      drift.shownToGateway = digest;
      if (drift.shownOnlyToClients === digest) drift.shownOnlyToClients = undefined;
    } else if (drift.shownToGateway !== digest) {
      drift.shownOnlyToClients = (drift.shownOnlyToClients ?? digest) === digest ? digest : SEVERAL;
    }
    return key;
  }

  #open(key: string, capability: Capability | undefined): DriftRecord {
    const label = (capability ? capabilityLabel(capability) : key).slice(0, MAX_LABEL_LENGTH);
    const pinned = this.#digests.get(key);
    const drift = {
      capability,
      label,
      pinned,
      latest: '',
      shownToGateway: undefined,
      shownOnlyToClients: undefined,
    };
    this.#drifts.set(key, drift);
    this.#report.add(pinned ? 'changed' : 'new', capability?.kind, label);
    if (this.#count(key, drift)) this.#onChange();
    return drift;
  }

  /** Says whether the drift refuses anything. A new tool does not: it was refused before it was seen. */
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

  #recount(): void {
    this.#blocked.clear();
    this.#newNames = this.#newTemplates = 0;
    for (const [key, drift] of this.#drifts) this.#count(key, drift);
  }

  #clear(isOver: (key: string, drift: DriftRecord) => boolean): void {
    const refusing = () => this.#blocked.size + this.#drifts.size - this.#newNames;
    const before = refusing();
    for (const [key, drift] of this.#drifts) {
      if (!isOver(key, drift)) continue;
      this.#drifts.delete(key);
      this.#report.add('cleared', drift.capability?.kind, drift.label);
    }
    this.#recount();
    if (refusing() !== before) this.#onChange();
  }
}
