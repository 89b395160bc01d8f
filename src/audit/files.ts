import fs from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { AuditEntry } from '../core/audit-entry.ts';
import { isObject } from '../core/json.ts';
import { FORMAT_VERSION } from './record.ts';
import type { Link } from './record.ts';

export const auditFolder = (dataDir: string) => join(dataDir, 'audit');

/** A file is named for its chain and first record, so that names sort as the records do. */
export const fileAfter = ({ chain, seq }: Link) => `${chain}-${String(seq + 1).padStart(12, '0')}.jsonl`;

export function auditFiles(dataDir: string): string[] {
  const folder = auditFolder(dataDir);
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  return names.filter((name) => name.endsWith('.jsonl')).sort();
}

/**
 * A file's lines. Afterwards, `unfinished` says whether the last one lacked its newline. `readline` would also
 * end a line at U+2028, which JSON allows within a string.
 */
export function linesOf(path: string, start = 0): AsyncIterable<string> & { unfinished: boolean } {
  return {
    unfinished: false,
    async *[Symbol.asyncIterator]() {
      let rest = '';
      for await (const chunk of fs.createReadStream(path, {
        start,
        encoding: 'utf8',
        highWaterMark: 2 ** 18,
      })) {
        const lines = (chunk as string).split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) yield line.trimEnd();
      }
      this.unfinished = rest !== '';
      if (rest) yield rest;
    },
  };
}

const headSchema = z.object({
  v: z.literal(FORMAT_VERSION),
  link: z.object({ chain: z.string().regex(/^\w+$/), seq: z.int(), mac: z.string() }),
  /** Where the record after `link` starts. */
  file: z.string().regex(/^[\w-]+\.jsonl$/),
  offset: z.int(),
  open: z.array(z.custom<AuditEntry>(isObject)),
});

/** A checkpoint. It spares a start from reading the whole trail, and shows a tail that was cut off before it. */
export type Head = z.output<typeof headSchema>;

const headPath = (dataDir: string) => join(dataDir, 'audit-head.json');

/** The trail is whole without its checkpoint, so one that cannot be read counts as absent. */
export function readHead(dataDir: string): Head | undefined {
  try {
    return headSchema.parse(JSON.parse(fs.readFileSync(headPath(dataDir), 'utf8')));
  } catch {
    return undefined;
  }
}

export function writeHead(dataDir: string, head: Head): void {
  const path = headPath(dataDir);
  fs.writeFileSync(`${path}.new`, JSON.stringify(head), { mode: 0o600, flush: true });
  fs.renameSync(`${path}.new`, path);
}

/** A new file survives a power cut only once its folder is synced. Windows cannot open a folder. */
export function syncFolder(folder: string): void {
  if (process.platform === 'win32') return;
  const fd = fs.openSync(folder, 'r');
  try {
    fs.fsyncSync(fd);
  } finally {
    fs.closeSync(fd);
  }
}
