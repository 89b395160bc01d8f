import { isDeepStrictEqual } from 'node:util';
import { stampOf } from '../../yaml/file.ts';
import type { FileStamps } from '../../yaml/file.ts';
import { ConfigError } from '../load.ts';
import type { Loaded } from '../load.ts';

const POLL_MS = 200;
/** A file that is written in place can be valid while it is only half there, so it must rest before it counts. */
const QUIET_POLLS = 3;

type Load = () => Promise<Loaded>;

/**
 * Notices changes to a config, its lock and the files that it reads. It polls each path, because file events
 * miss a swapped symlink, a bind mount and a network disk.
 */
export class ConfigWatcher {
  /** The files that the last load read or tried to read, so a config that lacks a secret is retried when it comes. */
  #tried: FileStamps = new Map();
  #seen: FileStamps = new Map();
  #quiet = QUIET_POLLS;
  #asked = false;
  #busy = false;
  #reload: ((load: Load) => Promise<unknown>) | undefined;
  #timer: NodeJS.Timeout | undefined;
  readonly #load: Load;

  constructor(load: Load) {
    this.#load = load;
  }

  /** `reload` reports its own failures. It is never called while an earlier call is under way. */
  start({ sources }: Loaded, reload: (load: Load) => Promise<unknown>): void {
    this.#seen = this.#tried = sources;
    this.#reload = reload;
    this.#timer = setInterval(() => {
      this.#quiet++;
      void this.#poll();
    }, POLL_MS).unref();
  }

  /** Reloads even if nothing seems to have changed, as soon as the files are at rest. */
  ask(): void {
    this.#asked = true;
    void this.#poll();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#reload = undefined;
  }

  #stamps(): FileStamps {
    return new Map(this.#tried.keys().map((path) => [path, stampOf(path)]));
  }

  async #poll(): Promise<void> {
    const stamps = this.#stamps();
    if (!isDeepStrictEqual(stamps, this.#seen)) this.#quiet = 0;
    this.#seen = stamps;
    const due = this.#asked || !isDeepStrictEqual(stamps, this.#tried);
    if (!due || this.#quiet < QUIET_POLLS || this.#busy || !this.#reload) return;
    this.#tried = stamps;
    this.#asked = false;
    this.#busy = true;
    await this.#reload(() => this.#loadAtRest(stamps)).catch(() => {});
    this.#busy = false;
  }

  async #loadAtRest(rested: FileStamps): Promise<Loaded> {
    const watch = ({ sources }: { sources: FileStamps }) =>
      (this.#tried = new Map(sources.entries().map(([path, read]) => [path, rested.get(path) ?? read])));
    const loaded = await this.#load().catch((error: unknown) => {
      if (error instanceof ConfigError) watch(error);
      throw error;
    });
    // A file that this config is the first to name has not been seen at rest yet.
    if (
      watch(loaded)
        .keys()
        .some((path) => !rested.has(path))
    )
      await new Promise((resolve) => setTimeout(resolve, QUIET_POLLS * POLL_MS));
    if (isDeepStrictEqual(this.#stamps(), this.#tried)) return loaded;
    throw new Error('the files changed while they were read, and will be read again');
  }
}
