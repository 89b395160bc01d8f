import {
  appendFileSync,
  closeSync,
  fdatasync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  mkdirSync,
  openSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { auditFolder, fileAfter, writeHead } from './files.ts';
import type { AuditOptions } from './options.ts';
import { FORMAT_VERSION } from './record.ts';
import { recover } from './recovery.ts';
import type { Progress, Sink } from './sink.ts';

const sync = promisify(fdatasync);

interface OpenFile {
  readonly name: string;
  readonly fd: number;
  /** The end of the last whole write. */
  size: number;
}

/** Appends to `<dataDir>/audit/*.jsonl`. Its caller makes one write at a time. */
export class FileSink implements Sink {
  #file: OpenFile;
  /** A failed write may have left part of itself behind. */
  #torn = false;
  readonly #dataDir: string;
  readonly #options: AuditOptions;
  readonly start: Progress & { file: string };

  static async open(dataDir: string, options: AuditOptions): Promise<FileSink> {
    return new FileSink(dataDir, options, await recover(dataDir));
  }

  private constructor(dataDir: string, options: AuditOptions, start: Progress & { file: string }) {
    this.#dataDir = dataDir;
    this.#options = options;
    this.start = start;
    this.#file = this.#open(start.file);
  }

  async write(lines: string, before: Progress, durable: boolean): Promise<void> {
    this.#mend();
    // Writes to a file that someone has deleted would succeed and be lost.
    if (this.#file.size >= this.#options.rotateAt || fstatSync(this.#file.fd).nlink === 0)
      await this.#rotate(before);
    const bytes = Buffer.from(lines);
    try {
      // Reaching the page cache takes microseconds, less than a trip to the thread pool. Only the sync waits.
      appendFileSync(this.#file.fd, bytes);
      if (durable && this.#options.sync) await sync(this.#file.fd);
    } catch (error) {
      this.#torn = true;
      this.#mend();
      throw error;
    }
    this.#file.size += bytes.length;
  }

  async close(end: Progress): Promise<void> {
    try {
      await sync(this.#file.fd);
      this.#checkpoint(end, this.#file);
    } finally {
      closeSync(this.#file.fd);
    }
  }

  #mend(): void {
    if (this.#torn) ftruncateSync(this.#file.fd, this.#file.size);
    this.#torn = false;
  }

  async #rotate(progress: Progress): Promise<void> {
    await sync(this.#file.fd);
    const next = this.#open(fileAfter(progress.link));
    closeSync(this.#file.fd);
    this.#file = next;
    this.#checkpoint(progress, next);
  }

  #open(name: string): OpenFile {
    const folder = auditFolder(this.#dataDir);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const fd = openSync(join(folder, name), 'a', 0o600);
    // A new file survives a power cut only once its folder is synced. Windows cannot open a folder.
    if (process.platform !== 'win32') {
      const folderFd = openSync(folder, 'r');
      fsyncSync(folderFd);
      closeSync(folderFd);
    }
    return { name, fd, size: fstatSync(fd).size };
  }

  #checkpoint({ link: { chain, seq, mac }, open }: Progress, { name, size }: OpenFile): void {
    const attempts = [...open.values()].map(({ entry }) => ({ ...entry, arguments: undefined }));
    writeHead(this.#dataDir, {
      v: FORMAT_VERSION,
      link: { chain, seq, mac },
      file: name,
      offset: size,
      open: attempts,
    });
  }
}
