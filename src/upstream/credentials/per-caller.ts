import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { SECOND } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import type { Actor } from '../../core/principal.ts';
import { entryFor, parseCallerFile } from './caller-file.ts';
import { noCredential } from './credentials.ts';
import type { CallerCredentials, CredentialContext, Credentials, HeaderList, Sender } from './credentials.ts';
import type { PerCallerOptions } from '../options.ts';

const MAX_SIZE = 2 ** 20;
const NOT_LISTED = noCredential('the perCaller file has no entry for this caller');

/**
 * Each caller's own credential, from a file. A request looks at the file if none has for a second. Unlike a
 * watcher, that follows a symlink that is swapped, as Kubernetes does, and it cannot miss an event.
 */
export class PerCaller implements CallerCredentials {
  readonly header: string;
  readonly #file: string;
  #entries: ReadonlyMap<string, HeaderList> = new Map();
  #version = '';
  #checkedAt: number;
  #loggedFault = '';
  readonly #options: PerCallerOptions;
  readonly #context: CredentialContext;

  constructor(options: PerCallerOptions, context: CredentialContext) {
    this.#options = options;
    this.#context = context;
    this.header = options.header?.toLowerCase() ?? 'authorization';
    this.#file = resolve(context.folder, options.file);
    this.#checkedAt = context.clock();
    try {
      this.#readIfChanged();
    } catch (error) {
      throw new Error(`upstreams.${context.upstream}.auth.perCaller: ${this.#describe(error)}`);
    }
  }

  get({ principal }: Sender): Credentials {
    return this.onBehalfOf(principal) ?? NOT_LISTED;
  }

  onBehalfOf(owner: Actor): HeaderList | undefined {
    const now = this.#context.clock();
    if (Math.abs(now - this.#checkedAt) >= SECOND) {
      this.#checkedAt = now;
      this.#refresh();
    }
    return entryFor(this.#entries, owner);
  }

  #refresh(): void {
    const { upstream, log } = this.#context;
    try {
      if (!this.#readIfChanged()) return;
      this.#loggedFault = '';
      log.info({ upstream, callers: this.#entries.size }, 'the perCaller file was reloaded');
    } catch (fault) {
      const error = this.#describe(fault);
      if (error !== this.#loggedFault)
        log.error({ upstream, error }, 'the perCaller file was not reloaded; the one before stays in force');
      this.#loggedFault = error;
    }
  }

  #readIfChanged(): boolean {
    const { ino, size, mtimeNs, ctimeNs } = statSync(this.#file, { bigint: true });
    const version = [ino, size, mtimeNs, ctimeNs].join();
    if (version === this.#version) return false;
    if (size > MAX_SIZE) throw new Error('it is larger than 1 MiB');
    const bytes = readFileSync(this.#file);
    // A failed read is tried again, but broken text is parsed only once.
    this.#version = version;
    const scheme = this.#options.header ? '' : 'Bearer ';
    this.#entries = parseCallerFile(new TextDecoder('utf-8', { fatal: true }).decode(bytes), (secret) =>
      this.#context.headersWith(this.header, scheme + secret),
    );
    return true;
  }

  #describe(error: unknown): string {
    const missing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    return `cannot use ${this.#file}: ${missing ? 'there is no such file' : describeError(error)}`;
  }
}
