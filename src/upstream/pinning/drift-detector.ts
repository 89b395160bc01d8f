import { randomUUID } from 'node:crypto';
import type { Capability, PinStatus } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import { appViews } from '../../mcp/apps.ts';
import type { Catalogue } from '../listing.ts';
import { INSTRUCTIONS, isPinnable, keyOf } from './digest.ts';
import { digestsOf, DriftRecords } from './drift-records.ts';
import { DriftReport } from './drift-report.ts';
import type { ReportServices } from './drift-report.ts';
import type { DriftedDefinition, Pins } from './pins.ts';
import { Relister } from './relister.ts';
import type { ListingSource } from './relister.ts';
import { SkillFiles } from './skill-files.ts';
import { TemplateInstances } from './templates.ts';
import { pinsOf, restored } from './variants.ts';
import type { Pin } from './variants.ts';

/** The settings of a detector that a reload can change. */
export interface PinSettings {
  readonly pinned: Catalogue & { readonly resets?: number | undefined };
  readonly source: ListingSource;
  readonly relistEvery: number;
  readonly onDrift: 'refuse' | 'show-pinned' | undefined;
}

type DetectorServices = ReportServices & { readonly onChange: () => void };

const skillAt = (name: string): Capability => ({ kind: 'resource', name, skill: true });

/** Compares one upstream with its part of the lock file. A detector outlives reloads, with the drift that it has seen. */
export class DriftDetector implements Pins {
  version = randomUUID();
  #pins: ReadonlyMap<string, Pin> = new Map();
  #templates = new TemplateInstances([]);
  #skills = new SkillFiles([]);
  #urisAreStale = false;
  /** The keys of the pinned definitions that clients were shown while the gateway had no listing of its own. */
  readonly #confirmed = new Set<string>();
  #announcement: NodeJS.Immediate | undefined;
  readonly #report: DriftReport;
  readonly #records: DriftRecords;
  readonly #relister: Relister;
  #settings: PinSettings;
  readonly #services: DetectorServices;

  constructor(settings: PinSettings, services: DetectorServices) {
    this.#settings = settings;
    this.#services = services;
    const { source, relistEvery, pinned } = settings;
    this.#report = new DriftReport(source.name, services);
    this.#records = new DriftRecords(this.#report, () => this.#changed());
    const events = { onListing: (all: Catalogue) => this.#compare(all), onSettled: () => this.#changed() };
    this.#relister = new Relister(source, relistEvery, { log: services.log, ...events });
    this.#pin(pinsOf(pinned));
  }

  get drifted(): DriftedDefinition[] {
    return this.#records.all;
  }

  /** Resolves once the first listing has worked or failed. */
  start(): Promise<void> {
    return this.#relister.listNow();
  }

  update(settings: PinSettings): void {
    const before = this.#settings;
    const { pinned, source, relistEvery, onDrift } = (this.#settings = settings);
    Object.assign(this.#relister, { source, interval: relistEvery });
    const pins = pinsOf(pinned);
    const reset = (pinned.resets ?? 0) > (before.pinned.resets ?? 0);
    const repinned = [...pins.keys(), ...this.#pins.keys()].filter(
      (key) => digestsOf(pins.get(key)) !== digestsOf(this.#pins.get(key)),
    );
    for (const key of repinned) this.#confirmed.delete(key);
    if (reset) this.#records.reset();
    if (reset || repinned.length > 0 || onDrift !== before.onDrift) {
      this.#pin(pins);
      this.#changed();
      this.#relister.listNext();
    } else if (source !== before.source || relistEvery !== before.relistEvery) this.#relister.listSoon();
  }

  statusOf(capability: Capability): PinStatus {
    const status = this.#againstLock(capability);
    return status !== 'pinned' || this.#relister.settled || this.#isConfirmed(capability)
      ? status
      : 'unchecked';
  }

  show(capability: Capability, definition: JsonObject): JsonObject | undefined {
    if (!isPinnable(capability)) this.#templates.listed(capability.name);
    const shown = isPinnable(capability) ? this.#seenByClient(capability, definition) : definition;
    return this.#againstLock(capability) === 'pinned' ? shown : undefined;
  }

  showInstructions(instructions: string): string | undefined {
    return (
      instructions && (this.#seenByClient(undefined, { instructions })?.instructions as string | undefined)
    );
  }

  verifyContents(uri: string, contents: JsonObject): PinStatus {
    const mismatch = this.#skills.mismatch(uri, contents);
    if (!mismatch) return 'pinned';
    // Any caller can make a server answer a read of a directory, so that must not count as drift.
    if (!mismatch.isFile) return 'unpinned';
    this.#seenByClient(skillAt(mismatch.skill), { resources: [{ uri, digest: mismatch.digest }] });
    return 'changed';
  }

  listChanged(): void {
    this.#relister.listSoon();
  }

  async close(): Promise<void> {
    await this.#relister.close();
    clearImmediate(this.#announcement);
    this.#report.flush();
  }

  #againstLock(capability: Capability): PinStatus {
    const own = isPinnable(capability) ? this.#records.statusOf(keyOf(capability)) : 'pinned';
    if (own !== 'pinned' || capability.kind !== 'resource' || capability.template) return own;
    // The view of an App follows its tools, so it is refused once all of them are.
    const tools = this.#templates.toolsOf(capability.name);
    if (tools.length > 0 && tools.every((tool) => this.#againstLock(tool) === 'changed')) return 'changed';
    if (this.#urisAreStale) {
      this.#templates.setDrifted(this.#records.refusedIn('templates'));
      this.#skills.setDrifted(this.#records.refusedIn('skills'));
      this.#urisAreStale = false;
    }
    return this.#skills.statusOf(capability.name) ?? this.#templates.statusOf(capability.name);
  }

  #isConfirmed(capability: Capability): boolean {
    const wasSeen = (each: Capability) => this.#confirmed.has(keyOf(each));
    if (isPinnable(capability)) return wasSeen(capability);
    const { name } = capability;
    return (
      this.#templates.isAccountedFor(name, wasSeen) || this.#skills.holding(name).map(skillAt).some(wasSeen)
    );
  }

  /** Records a definition that a client is to be sent, and returns what may be shown of it. */
  #seenByClient(capability: Capability | undefined, definition: JsonObject): JsonObject | undefined {
    const known = this.#records.size;
    const mismatch = this.#records.observe(capability, definition, 'client');
    if (this.#records.size > known) this.#relister.listSoon();
    const shown = mismatch ? mismatch.standIn && restored(definition, mismatch.standIn) : definition;
    if (shown && capability && !this.#relister.settled) this.#confirmed.add(keyOf(capability));
    return shown;
  }

  #pin(pins: ReadonlyMap<string, Pin>): void {
    const { pinned, onDrift } = this.#settings;
    const { definitions } = pinned;
    this.#pins = pins;
    this.#templates = new TemplateInstances(definitions);
    this.#skills = new SkillFiles(definitions);
    // Only a server with Apps is worth a second listing. One that gains them is caught when an Apps host lists it.
    const apps = appViews(definitions).size > 0;
    const skills = definitions.flatMap(({ capability }) => (capability.skill ? capability.name : []));
    this.#relister.scope = { apps, skills };
    this.#records.pin(pins, onDrift === 'show-pinned', this.#relister.working);
  }

  #compare({ instructions, definitions }: Catalogue): void {
    const listed = new Set([INSTRUCTIONS, ...definitions.map(({ capability }) => keyOf(capability))]);
    const mismatches = [
      ...instructions.flatMap(
        (text) => this.#records.observe(undefined, { instructions: text }, 'gateway') ?? [],
      ),
      ...definitions.flatMap(
        ({ capability, definition }) => this.#records.observe(capability, definition, 'gateway') ?? [],
      ),
    ];
    this.#records.clearReverted(listed, mismatches);
  }

  /** Open streams are told once per turn of the event loop, since one list can hold thousands of changes. */
  #changed(): void {
    this.version = randomUUID();
    this.#urisAreStale = true;
    this.#announcement ??= setImmediate(() => {
      this.#announcement = undefined;
      this.#services.onChange();
    });
  }
}
