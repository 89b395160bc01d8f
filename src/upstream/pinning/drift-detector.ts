import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Capability } from '../../core/capability.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Listing } from '../listing.ts';
import { digestOf, isPinnable, keyOf } from './digest.ts';
import { DriftRecords, INSTRUCTIONS } from './drift-records.ts';
import { Relister } from './relister.ts';
import type { ListingSource } from './relister.ts';
import { DriftReport } from './drift-report.ts';
import type { ReportServices } from './drift-report.ts';
import { TemplateInstances } from './templates.ts';
import type { Pins } from './pins.ts';

/** The settings of a detector that a reload can change. */
export interface PinSettings {
  readonly pinned: Omit<Listing, 'version'> & { readonly resets?: number | undefined };
  readonly source: ListingSource;
  readonly relistEvery: number;
}

type DetectorServices = ReportServices & { readonly onChange: () => void };

/** Compares one upstream with its part of the lock file. A detector outlives reloads, with the drift that it has seen. */
export class DriftDetector implements Pins {
  version = randomUUID();
  #digests: ReadonlyMap<string, string> = new Map();
  #instances = new TemplateInstances([]);
  #instancesAreStale = false;
  /** The pinned definitions that clients were shown while the gateway had no listing of its own. */
  readonly #confirmed = new Map<string, string>();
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
    const events = { onListing: (all: Listing) => this.#compare(all), onSettled: () => this.#changed() };
    this.#relister = new Relister(source, relistEvery, { log: services.log, ...events });
    this.#pin(pinned, digestsOf(pinned));
  }

  get drifted(): string[] {
    return this.#records.labels;
  }

  /** Resolves once the first listing has worked or failed. */
  start(): Promise<void> {
    return this.#relister.listNow();
  }

  update(settings: PinSettings): void {
    const before = this.#settings;
    const { pinned, source, relistEvery } = (this.#settings = settings);
    Object.assign(this.#relister, { source, interval: relistEvery });
    const digests = digestsOf(pinned);
    const reset = (pinned.resets ?? 0) > (before.pinned.resets ?? 0);
    if (reset) this.#records.reset();
    if (reset || !isDeepStrictEqual(digests, this.#digests)) {
      this.#pin(pinned, digests);
      this.#changed();
      this.#relister.listNext();
    } else if (source !== before.source || relistEvery !== before.relistEvery) this.#relister.listSoon();
  }

  allows(capability: Capability): boolean {
    return (this.#relister.settled || this.#isConfirmed(capability)) && this.#matchesLock(capability);
  }

  awaitsListing(capability: Capability): boolean {
    return this.#matchesLock(capability) && !this.allows(capability);
  }

  shows(capability: Capability, definition: JsonObject): boolean {
    if (isPinnable(capability)) this.#seenByClient(capability, digestOf(definition));
    else this.#instances.listed(capability.name);
    return this.#matchesLock(capability);
  }

  showsInstructions(instructions: string): boolean {
    return instructions === '' || !this.#seenByClient(undefined, digestOf({ instructions }));
  }

  listChanged(): void {
    this.#relister.listSoon();
  }

  async close(): Promise<void> {
    await this.#relister.close();
    clearImmediate(this.#announcement);
    this.#report.flush();
  }

  #matchesLock(capability: Capability): boolean {
    if (isPinnable(capability)) return this.#records.matchesLock(keyOf(capability));
    if (this.#instancesAreStale) this.#instances.setDrifted(this.#records.templates);
    this.#instancesAreStale = false;
    return this.#instances.allows(capability.name);
  }

  #isConfirmed(capability: Capability): boolean {
    if (!isPinnable(capability))
      return this.#instances.isAccountedFor(capability.name, (template) => this.#isConfirmed(template));
    const key = keyOf(capability);
    return this.#confirmed.has(key) && this.#confirmed.get(key) === this.#digests.get(key);
  }

  /** Records a definition that a client was sent, and says whether it differs from the lock. */
  #seenByClient(capability: Capability | undefined, digest: string): boolean {
    const known = this.#records.size;
    const key = this.#records.observe(capability, digest, 'client');
    if (capability && key === undefined && !this.#relister.settled)
      this.#confirmed.set(keyOf(capability), digest);
    if (this.#records.size > known) this.#relister.listSoon();
    return key !== undefined;
  }

  #pin({ definitions }: PinSettings['pinned'], digests: ReadonlyMap<string, string>): void {
    this.#digests = digests;
    this.#instances = new TemplateInstances(definitions);
    this.#records.pin(digests, this.#relister.working);
  }

  #compare({ instructions, definitions }: Listing): void {
    const listed = new Set([INSTRUCTIONS]);
    const drifted = [instructions && this.#records.observe(undefined, digestOf({ instructions }), 'gateway')];
    for (const { capability, definition } of definitions) {
      listed.add(keyOf(capability));
      drifted.push(this.#records.observe(capability, digestOf(definition), 'gateway'));
    }
    this.#records.clearReverted(listed, new Set(drifted.filter((key) => key !== undefined)));
  }

  /** Open streams are told once per turn of the event loop, since one list can hold thousands of changes. */
  #changed(): void {
    this.version = randomUUID();
    this.#instancesAreStale = true;
    this.#announcement ??= setImmediate(() => {
      this.#announcement = undefined;
      this.#services.onChange();
    });
  }
}

function digestsOf({ instructions, definitions }: PinSettings['pinned']): Map<string, string> {
  const digests = new Map(instructions ? [[INSTRUCTIONS, digestOf({ instructions })]] : []);
  for (const { capability, definition } of definitions)
    if (isPinnable(capability)) digests.set(keyOf(capability), digestOf(definition));
  return digests;
}
