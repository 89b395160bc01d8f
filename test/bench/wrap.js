/** What `gatehouse wrap` adds to a stdio server's start-up, memory and calls: npm run bench:wrap */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { residentBytes } from './machine.js';
import { script } from './processes.js';
import { median } from './targets.js';

const { values } = parseArgs({ options: { rounds: { type: 'string', default: '9' } } });
const folder = mkdtempSync(join(tmpdir(), 'gatehouse-bench-'));
const policy = join(folder, 'policy.yaml');
writeFileSync(
  policy,
  `upstreams: { bench: { tools: { echo: { when: 'args.text != ""', refuseAfter: private } } } }`,
);

const TRIVIAL = [process.execPath, script('../wrap/scripted-server.js')];
const FILESYSTEM = [
  process.execPath,
  script('../../node_modules/server-filesystem-new/dist/index.js'),
  folder,
];
const WRAP = [process.execPath, script('../../dist/cli/main.js'), 'wrap', '--name', 'bench'];
const SETUPS = {
  direct: [],
  'wrap, flags': [...WRAP, '--allow-tools', 'echo,list_*', '--max-tool-calls', '1000000', '--'],
  'wrap, policy file': [...WRAP, '--policy', policy, '--'],
};
const CALLS = 500;

/** Starts a server and shakes hands with it, runs `work`, and ends it. */
async function session([program, ...args], work) {
  const started = performance.now();
  const child = spawn(program, args, {
    stdio: ['pipe', 'pipe', 'ignore'],
    env: { ...process.env, XDG_STATE_HOME: folder },
  });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let id = 0;
  async function ask(method, params) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++id, method, params })}\n`);
    const { value } = await lines.next();
    const { result } = JSON.parse(value ?? '{}');
    if (!result || result.isError) throw new Error(`${method} failed: ${value}`);
  }
  await ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo: { name: 'b', version: '1' },
  });
  const startMs = performance.now() - started;
  const megabytes = () => residentBytes(child.pid) / 1e6;
  const figures = { startMs, ...(await work?.(ask, megabytes)) };
  child.stdin.end();
  await once(child, 'close');
  return figures;
}

async function calls(ask, megabytes) {
  const timed = async (count, text) => {
    const times = [];
    while (times.length < count) {
      const before = performance.now();
      await ask('tools/call', { name: 'echo', arguments: { text } });
      times.push(performance.now() - before);
    }
    return median(times);
  };
  const readyMb = megabytes();
  const callMs = await timed(CALLS, 'hello');
  return { readyMb, callMs, busyMb: megabytes(), largeMs: await timed(3, 'x'.repeat(2 ** 20)) };
}

try {
  const samples = Object.fromEntries(Object.keys(SETUPS).map((name) => [name, []]));
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const [name, prefix] of Object.entries(SETUPS)) {
      const { startMs: realStartMs } = await session([...prefix, ...FILESYSTEM]);
      samples[name].push({ realStartMs, ...(await session([...prefix, ...TRIVIAL], calls)) });
    }
  }
  const COLUMNS = {
    realStartMs: 'start, server-filesystem (ms)',
    startMs: 'start, trivial server (ms)',
    callMs: 'call (ms)',
    largeMs: '1 MiB call (ms)',
    readyMb: 'RSS at start (MB)',
    busyMb: `RSS after ${CALLS} calls (MB)`,
  };
  const rowOf = (key) =>
    Object.entries(samples).map(([name, rounds]) => [
      name,
      Number(median(rounds.map((each) => each[key])).toFixed(2)),
    ]);
  console.log('Medians. RSS is that of the first process: the trivial server, or the wrap in front of it.');
  console.table(
    Object.fromEntries(
      Object.entries(COLUMNS).map(([key, title]) => [title, Object.fromEntries(rowOf(key))]),
    ),
  );
} finally {
  rmSync(folder, { recursive: true, force: true });
}
