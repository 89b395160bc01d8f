/**
 * How long one caller's small call waits while others send the heaviest legal messages, and the most memory that the
 * gateway takes meanwhile. The gateway is told that its memory limit is 1 GiB, and gets the heap that goes with that.
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setPriority, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'undici';
import { AUDIENCE, startCallers } from '../callers.js';
import { plainConfig } from '../configs.js';
import { chooseCores } from '../machine.js';
import { launch, run, script, serveScript } from '../processes.js';
import { CREDENTIAL, LOADS } from './loads.js';

const SECONDS = 6;
const AS_IN_1_GIB = [
  '--max-old-space-size=512',
  '--import=data:text/javascript,process.constrainedMemory=()=>2**30',
];
const SMALL =
  '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_case","arguments":{"id":7}}}';
const chosen = Object.keys(LOADS).filter((name) => new RegExp(process.argv[2] ?? '').test(name));

const cores = chooseCores();
await run(cores.load, 'taskset', ['-a', '-p', '-c', `${cores.load}`, `${process.pid}`]);
const folder = mkdtempSync(join(tmpdir(), 'gatehouse-bench-'));
const callers = await startCallers();
const [light, ...tokens] = callers.known;
const upstream = await serveScript(cores.load, './upstream.js', {});
const heavy = fork(new URL('heavy.js', import.meta.url));
const [heavyUrl] = await once(heavy, 'message');
// The heavy callers share a core with the light one, and must not be what it waits for.
setPriority(heavy.pid, 5);

const config = plainConfig({ callers, upstream });
const { cases } = config.upstreams;
const tools = { ...cases.tools, read_team: { permission: 'cases:read', when: 'args.team == "a"' } };
config.upstreams.heavy = {
  ...cases,
  url: heavyUrl,
  path: '/heavy',
  audiences: AUDIENCE,
  auth: { bearer: CREDENTIAL },
  tools,
};
const file = join(folder, 'gatehouse.json');
writeFileSync(file, JSON.stringify({ ...config, listen: { port: 0 }, ops: { port: 0 } }));

async function measure(load) {
  const gateway = launch(cores.proxy, process.execPath, [
    ...AS_IN_1_GIB,
    script('../../dist/cli/main.js'),
    'serve',
    '--config',
    file,
  ]);
  let origin;
  while (!(origin = /"url":"([^"]+)"/.exec(gateway.output())?.[1])) {
    if (!gateway.isRunning()) throw new Error(gateway.output());
    await sleep(50);
  }
  const client = new Client(origin);
  const headers = { authorization: `Bearer ${light}`, 'content-type': 'application/json' };
  const wait = async () => {
    const sentAt = performance.now();
    const { statusCode, body } = await client.request({ method: 'POST', path: '/mcp', headers, body: SMALL });
    await body.dump();
    if (statusCode !== 200) throw new Error(`the light caller got ${statusCode}`);
    return performance.now() - sentAt;
  };
  for (let warm = 0; warm < 200; warm++) await wait();

  const done = {};
  heavy
    .once('message', (statuses) => (done.statuses = statuses))
    .send({ load, origin, tokens, seconds: SECONDS });
  const waits = [];
  while (!done.statuses) waits.push((await Promise.all([wait(), sleep(5)]))[0]);
  waits.sort((a, b) => a - b);
  const at = (share) => Math.round(waits[Math.floor(share * (waits.length - 1))]);
  const peak = Math.round(
    /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${gateway.pid}/status`, 'utf8'))[1] / 1024,
  );
  await client.close();
  await gateway.stop();
  return {
    'p50 ms': at(0.5),
    'p99 ms': at(0.99),
    'longest ms': at(1),
    'peak MiB': peak,
    'heavy statuses': JSON.stringify(done.statuses),
  };
}

const rows = {};
try {
  for (const load of chosen) rows[load] = await measure(load);
} finally {
  console.table(rows);
  heavy.disconnect();
  await upstream.stop();
  callers.close();
  rmSync(folder, { recursive: true, force: true });
}
