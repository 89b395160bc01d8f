import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { loadConfigFile } from './load.ts';
import type { Loaded } from './load.ts';
import { lockFileIn } from './lock.ts';
import { readYamlFile } from '../yaml/file.ts';

const POLL_MS = 200;
/** A file that is written in place can be valid while it is only half there. */
const QUIET_POLLS = 3;
const FILE_REFERENCE = /\$\$\{|\$\{\s*file:([^}]*)\}/g;

type Reload = (load: () => Loaded) => Promise<unknown>;

/**
 * Notices changes to a config, its lock and the files that it reads. It polls each path, because file events
 * miss a swapped symlink, a bind mount and a network disk. Make it before the config is first loaded.
 */
export class ConfigWatcher {
  #configStamp: string | undefined;
  #sources: string[] = [];
  #seen: string;
  #tried: string;
  #quiet = QUIET_POLLS;
  #asked = false;
  #busy = false;
  #reload: Reload | undefined;
  #timer: NodeJS.Timeout | undefined;
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
    this.#seen = this.#tried = this.#stamp();
  }

  /** `reload` reports its own failures. It is never called while an earlier call is under way. */
  start(reload: Reload): void {
    this.#reload = reload;
    this.#timer = setInterval(() => {
      this.#quiet++;
      void this.#look();
    }, POLL_MS).unref();
  }

  /** Reloads even if nothing seems to have changed, as soon as the files are at rest. */
  ask(): void {
    this.#asked = true;
    void this.#look();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#reload = undefined;
  }

  async #look(): Promise<void> {
    const stamp = this.#stamp();
    if (stamp !== this.#seen) this.#quiet = 0;
    this.#seen = stamp;
    const due = this.#asked || stamp !== this.#tried;
    if (!due || this.#quiet < QUIET_POLLS || this.#busy || !this.#reload) return;
    this.#tried = stamp;
    this.#asked = false;
    this.#busy = true;
    await this.#reload(() => {
      const loaded = loadConfigFile(this.#file);
      if (this.#stamp() !== stamp)
        throw new Error('the files changed while they were read, and will be read again');
      return loaded;
    }).catch(() => {});
    this.#busy = false;
  }

  #stamp(): string {
    const configStamp = stampOf(this.#file);
    if (configStamp !== this.#configStamp) this.#sources = sourcesOf(this.#file);
    this.#configStamp = configStamp;
    return [configStamp, ...this.#sources.map(stampOf)].join(' ');
  }
}

/** It does not load the config, so that one which fails for want of a secret is tried again when that comes. */
function sourcesOf(file: string): string[] {
  const folder = dirname(file);
  const paths = referencesIn(readYamlFile(file).value).map((path) => resolve(folder, path.trim()));
  return [lockFileIn(folder), ...new Set(paths)];
}

/** Only values count. Keys and comments can hold an upstream's words. */
function referencesIn(value: unknown): string[] {
  if (typeof value === 'string') return [...value.matchAll(FILE_REFERENCE)].flatMap(([, path]) => path ?? []);
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(referencesIn) : [];
}

function stampOf(path: string): string {
  try {
    const { ino, size, mtimeNs, ctimeNs } = statSync(path, { bigint: true });
    return [ino, size, mtimeNs, ctimeNs].join(':');
  } catch (error) {
    return String((error as NodeJS.ErrnoException).code);
  }
}
