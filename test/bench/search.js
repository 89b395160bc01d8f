// Times `audit search` for one person against jq, on a made-up trail: npm run bench:search [-- RECORDS]
import { spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { draftOf, draftOutcome, formatRecord } from '../../src/audit/record.ts';

const RECORDS = Number(process.argv[2] ?? 1e6);
const [PER_FILE, PEOPLE] = [100_000, 200];
const PEAK = 'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';
const folder = mkdtempSync(join(tmpdir(), 'gatehouse-search-'));

function writeTrail() {
  const mac = hash('sha256', '', 'base64url');
  const files = [];
  for (let first = 0; first < RECORDS; first += PER_FILE) {
    const lines = [];
    for (let seq = first; seq < Math.min(first + PER_FILE, RECORDS); seq += 2) {
      const sub = `user${(seq / 2) % PEOPLE}`;
      const who = {
        issuer: 'https://auth.acme.test',
        sub,
        email: `${sub}@acme.test`,
        client: 'agent',
        roles: ['editor'],
      };
      const what = {
        upstream: 'cases',
        kind: 'tool',
        capability: 'update_case',
        permission: 'cases:write',
        argumentsDigest: mac,
      };
      const attempt = draftOf({
        event: 'attempt',
        callId: crypto.randomUUID(),
        run: mac.slice(0, 25),
        ...who,
        ...what,
      });
      const at = new Date(Date.UTC(2027, 0, 1) + seq * 10).toISOString();
      for (const [offset, draft] of [
        attempt,
        draftOutcome(attempt, { event: 'success', durationMs: 4 }),
      ].entries())
        lines.push(formatRecord(draft, at, { chain: 'bench', seq: seq + offset, mac }, () => mac).line);
    }
    files.push(join(folder, `bench-${first}.jsonl`));
    writeFileSync(files.at(-1), lines.join(''));
  }
  return files;
}

function time(command, args) {
  const began = performance.now();
  const { stdout, stderr, status } = spawnSync(command, args, { encoding: 'utf8', maxBuffer: 2 ** 30 });
  if (status !== 0) throw new Error(`${command} failed: ${stderr}`);
  return { seconds: (performance.now() - began) / 1000, lines: stdout.split('\n').length - 1, stderr };
}

try {
  const files = writeTrail();
  const flags = ['--email', 'user7@acme.test', '--format', 'jsonl'];
  const own = time(process.execPath, [
    '--import',
    PEAK,
    'dist/cli/main.js',
    'audit',
    'search',
    ...files,
    ...flags,
  ]);
  const jq = time('jq', ['-c', 'select(.email == "user7@acme.test")', ...files]);
  if (2 * own.lines !== jq.lines) throw new Error(`${own.lines} calls do not match jq's ${jq.lines} records`);
  console.log(`${RECORDS} records, ${own.lines} calls found, peak ${Math.round(own.stderr / 1024)} MiB`);
  console.log(
    `search ${own.seconds.toFixed(1)} s, jq ${jq.seconds.toFixed(1)} s, ratio ${(own.seconds / jq.seconds).toFixed(2)}`,
  );
} finally {
  rmSync(folder, { recursive: true });
}
