import { hash } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { syncFolder } from './files.ts';

const digestOf = (text: string) => hash('sha256', text, 'hex');

/** The policies that `config` records name, each in `<dataDir>/policies/<its SHA-256>.json`. */
export class PolicyArchive {
  readonly #unsaved = new Map<string, string>();
  readonly #folder: string;

  constructor(dataDir: string) {
    this.#folder = join(dataDir, 'policies');
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0;
  }

  /** Gives the policy's digest. The next `save` writes it. */
  add(text: string): string {
    const digest = digestOf(text);
    this.#unsaved.set(digest, text);
    return digest;
  }

  async save(): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    for (const [digest, text] of this.#unsaved) {
      if ((await this.read(digest)) === undefined) {
        const path = this.pathOf(digest);
        await writeFile(`${path}.new`, text, { mode: 0o600, flush: true });
        await rename(`${path}.new`, path);
        syncFolder(this.#folder);
      }
      this.#unsaved.delete(digest);
    }
  }

  /** Undefined if the file cannot be read, or no longer has its digest. */
  async read(digest: string): Promise<string | undefined> {
    const text = await readFile(this.pathOf(digest), 'utf8').catch(() => '');
    return digestOf(text) === digest ? text : undefined;
  }

  pathOf(digest: string): string {
    return join(this.#folder, `${digest}.json`);
  }
}
