import { createReadStream } from 'node:fs';
import { MINUTE } from '../../core/clock.ts';
import { linesOf } from '../files.ts';
import { parseRecord } from '../record.ts';
import type { AuditRecord } from '../record.ts';

/** Records are in the order of their times, unless a clock was set back. This much of that is allowed for. */
export const CLOCK_MARGIN = MINUTE;
const NEWLINE = 10;

export interface TrailFile {
  readonly path: string;
  readonly first: AuditRecord;
}

export interface FoundRecord {
  readonly record: AuditRecord;
  readonly line: string;
}

export interface ReadingHooks {
  readonly onFile?: (path: string) => void;
  readonly onBytes?: (count: number) => void;
  readonly onBadLine?: (path: string) => void;
}

/** The files of each chain, in order. An empty file is left out. */
export async function chainsOf(paths: readonly string[], { onFile }: ReadingHooks): Promise<TrailFile[][]> {
  const files = new Map<string, TrailFile>();
  for (const path of paths) {
    onFile?.(path);
    for await (const line of linesOf(path)) {
      if (!line.trim()) continue;
      const first = parseRecord(line.trim());
      if (!first) throw new Error('it does not begin with an audit record in UTF-8');
      files.set(path, { path, first });
      break;
    }
  }
  const chains = Map.groupBy(files.values(), ({ first }) => first.chain).values();
  return [...chains].map((chain) => chain.sort((one, other) => one.first.seq - other.first.seq));
}

/**
 * A file's records, a chunk's worth at a time. With a `needle`, only the lines that hold it in some letter case are
 * parsed, which is what makes a search quick.
 */
export async function* recordsIn(
  path: string,
  needle: string | undefined,
  hooks: ReadingHooks,
): AsyncGenerator<FoundRecord[]> {
  const pattern = new RegExp(needle === undefined ? String.raw`\S` : RegExp.escape(needle), 'gi');
  function pick(bytes: Buffer): FoundRecord[] {
    // In Latin-1 a character's index is its byte's.
    const text = bytes.toString('latin1');
    const found: FoundRecord[] = [];
    for (let match; (match = pattern.exec(text));) {
      const end = (text.indexOf('\n', match.index) + 1 || text.length + 1) - 1;
      const line = bytes.toString('utf8', text.lastIndexOf('\n', match.index) + 1, end).trim();
      const record = parseRecord(line);
      if (record) found.push({ record, line });
      // A gateway that is serving may be half-way through the last line.
      else if (end < text.length) hooks.onBadLine?.(path);
      pattern.lastIndex = end;
    }
    return found;
  }

  hooks.onFile?.(path);
  const rest: Buffer[] = [];
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 18 }) as AsyncIterable<Buffer>) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) yield pick(Buffer.concat([...rest.splice(0), chunk.subarray(0, end)]));
    rest.push(chunk.subarray(end));
    hooks.onBytes?.(chunk.length);
  }
  yield pick(Buffer.concat(rest));
}

/** The last `config` record at or before a time, on any chain. */
export async function configRecordAt(
  paths: readonly string[],
  time: number,
): Promise<AuditRecord | undefined> {
  let latest: AuditRecord | undefined;
  for (const { path, first } of (await chainsOf(paths, {})).flat()) {
    if (Date.parse(first.at) > time + CLOCK_MARGIN) continue;
    for await (const found of recordsIn(path, '"config"', {})) {
      for (const { record } of found)
        if (record.event === 'config' && Date.parse(record.at) <= time && record.at >= (latest?.at ?? ''))
          latest = record;
    }
  }
  return latest;
}
