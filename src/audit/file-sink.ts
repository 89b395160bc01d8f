import fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { auditFolder, fileAfter, syncFolder, writeHead } from './files.ts';
import type { AuditOptions } from './options.ts';
import { FORMAT_VERSION } from './record.ts';
import type { ChainState, AuditSink } from './sink.ts';

const sync = promisify(fs.fdatasync);

interface OpenFile {
  readonly name: string;
  readonly fd: number;
  /** The end of the last whole write. */
  size: number;
}

/** Appends to `<dataDir>/audit/*.jsonl`. Its caller makes one write at a time. */
export class FileSink implements AuditSink {
  #file: OpenFile;
  /** Whether the file may end in part of a failed write. */
  #torn = false;
  readonly #dataDir: string;
  readonly #options: AuditOptions;
  readonly start: ChainState & { file: string };

  constructor(dataDir: string, options: AuditOptions, start: ChainState & { file: string }) {
    this.#dataDir = dataDir;
    this.#options = options;
    this.start = start;
    this.#file = this.#open(start.file);
  }

  async write(lines: string, before: ChainState, durable: boolean): Promise<void> {
    this.#truncateTornWrite();
    // Writes to a file that someone has deleted would succeed and be lost.
    if (this.#file.size >= this.#options.rotateAt || fs.fstatSync(this.#file.fd).nlink === 0)
      await this.#rotate(before);
    const bytes = Buffer.from(lines);
    try {
      // Reaching the page cache takes microseconds, less than a trip to the thread pool. Only the sync waits.
      fs.appendFileSync(this.#file.fd, bytes);
      if (durable && this.#options.sync) await sync(this.#file.fd);
    } catch (error) {
      this.#torn = true;
      this.#truncateTornWrite();
      throw error;
    }
    this.#file.size += bytes.length;
  }

  async close(end: ChainState): Promise<void> {
    try {
      await sync(this.#file.fd);
      this.#checkpoint(end, this.#file);
    } finally {
      fs.closeSync(this.#file.fd);
    }
  }

  #truncateTornWrite(): void {
    if (this.#torn) fs.ftruncateSync(this.#file.fd, this.#file.size);
    this.#torn = false;
  }

  async #rotate(progress: ChainState): Promise<void> {
    await sync(this.#file.fd);
    const next = this.#open(fileAfter(progress.link));
    fs.closeSync(this.#file.fd);
    this.#file = next;
    this.#checkpoint(progress, next);
  }

  #open(name: string): OpenFile {
    const folder = auditFolder(this.#dataDir);
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const fd = fs.openSync(join(folder, name), 'a', 0o600);
    syncFolder(folder);
    return { name, fd, size: fs.fstatSync(fd).size };
  }

  #checkpoint(state: ChainState, { name, size }: OpenFile): void {
    const open = [...state.open.values()].map(({ entry }) => ({ ...entry, arguments: undefined }));
    const { chain, seq, mac } = state.link;
    writeHead(this.#dataDir, {
      v: FORMAT_VERSION,
      link: { chain, seq, mac },
      file: name,
      offset: size,
      open,
    });
  }
}
