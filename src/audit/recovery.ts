import { statSync } from 'node:fs';
import { open as openFile } from 'node:fs/promises';
import { join } from 'node:path';
import { auditFiles, auditFolder, fileAfter, linesOf, readHead } from './files.ts';
import { FORMAT_VERSION, parseRecord } from './record.ts';
import type { Link } from './record.ts';
import { newChain, trackAttempts } from './sink.ts';
import type { ChainState } from './sink.ts';

/** Reads the trail from its last checkpoint, to find where the chain ends and which attempts a crash left open. */
export async function recover(dataDir: string): Promise<ChainState & { file: string }> {
  const head = readHead(dataDir);
  const all = auditFiles(dataDir);
  let link: Link = head?.link ?? startOfNewestChain(dataDir, all);
  const open = new Map(head?.open.map((entry) => [entry.callId ?? '', { entry }]));
  const files = all.filter((name) => name.startsWith(`${link.chain}-`) && name >= (head?.file ?? ''));

  for (const name of files) {
    const path = join(auditFolder(dataDir), name);
    if (name === files.at(-1)) await dropTornLine(path);
    for await (const line of linesOf(path, name === head?.file ? head.offset : 0)) {
      const record = parseRecord(line);
      if (!record || record.seq <= link.seq) continue;
      const { v, chain, seq, mac, at: _at, arguments: _arguments, ...entry } = record;
      if (v > FORMAT_VERSION) throw new Error(`${path} was written by a later release (format ${v})`);
      link = { chain, seq, mac };
      trackAttempts(open, { entry });
    }
  }
  return { link, open, file: files.at(-1) ?? fileAfter(link) };
}

/** Without a checkpoint, the chain of the newest file goes on. */
function startOfNewestChain(dataDir: string, files: readonly string[]): Link {
  const changedAt = (name: string) => statSync(join(auditFolder(dataDir), name)).mtimeMs;
  const ours = files.filter((name) => /^\w+-\d+\.jsonl$/.test(name));
  return newChain(ours.sort((a, b) => changedAt(b) - changedAt(a))[0]?.split('-')[0]);
}

/** Truncates an unfinished last line. It was never acknowledged, so no call went on because of it. */
async function dropTornLine(path: string): Promise<void> {
  await using file = await openFile(path, 'r+');
  const { size } = await file.stat();
  const block = Buffer.alloc(2 ** 16);
  let end = size;
  for (let newline = -1; newline === -1 && end > 0;) {
    const start = Math.max(0, end - block.length);
    await file.read(block, 0, end - start, start);
    newline = block.subarray(0, end - start).lastIndexOf('\n');
    end = start + newline + 1;
  }
  if (end < size) await file.truncate(end);
}
