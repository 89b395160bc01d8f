/** How long a small call waits while a very large config is reloaded: npm run bench:reload [-- PATH/TO/cli/main.js] */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { request } from 'undici';
import { stringify } from 'yaml';
import { freePort } from '../support/servers.js';
import { startCallers } from './callers.js';
import { RECEIPT, sentence } from './catalogue.js';
import { largePolicy, plainConfig, unsynced } from './configs.js';
import { chooseCores } from './machine.js';
import { run, script, serve, serveScript } from './processes.js';
import { baseHeaders } from './workloads.js';

const CLI = process.argv[2] ?? script('../../dist/cli/main.js');
const ROUNDS = 5;
const folder = mkdtempSync(join(tmpdir(), 'gatehouse-reload-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
const [file, lockFile] = ['gatehouse.yaml', 'gatehouse.lock'].map((name) => join(folder, name));
const { proxy, load } = chooseCores();
const stage = { callers: await startCallers(), upstream: await serveScript(load, 'upstream.js') };

const port = await freePort();
const config = { ...unsynced(largePolicy(plainConfig(stage))), listen: { port }, ops: { port: 0 } };
const { tools } = config.upstreams.cases;
const names = Object.keys(tools).filter((name) => name.startsWith('tool_'));
for (const [at, name] of names.entries())
  tools[name] = { permission: tools[name], when: `args.limit <= ${at} && args.tenant == principal.domain` };
writeFileSync(file, stringify(config));
await run(proxy, process.execPath, [CLI, 'pin', '--config', file]);
const lock = JSON.parse(readFileSync(lockFile, 'utf8'));
const property = (seed) => [`field_${seed}`, { type: 'string', description: sentence(seed, 12) }];
const inputSchema = { type: 'object', properties: Object.fromEntries([...Array(16).keys()].map(property)) };
lock.upstreams.cases.tools.push(...names.map((name) => ({ name, inputSchema })));
writeFileSync(lockFile, JSON.stringify(lock, null, 2));

const server = await serve(proxy, process.execPath, [CLI, 'serve', '--config', file], port);
const headers = { ...baseHeaders, authorization: `Bearer ${stage.callers.known[0]}` };
const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'read_1' } });

async function longestCall(goesOn) {
  const deadline = performance.now() + 60_000;
  let longest = 0;
  while (goesOn()) {
    const sentAt = performance.now();
    if (sentAt > deadline) throw new Error(`no reload: ${server.output()}`);
    const text = await (await request(`${server.origin}/mcp`, { method: 'POST', headers, body })).body.text();
    if (!text.includes(RECEIPT)) throw new Error(text);
    longest = Math.max(longest, performance.now() - sentAt);
    await pause(5);
  }
  return Math.round(longest);
}

const rows = [];
const lastReload = () =>
  server
    .output()
    .match(/.*the config was reloaded/g)
    ?.at(-1);
for (let round = 0; round < ROUNDS; round++) {
  const [restUntil, before] = [performance.now() + 2000, lastReload()];
  const atRest = await longestCall(() => performance.now() < restUntil);
  const askedAt = performance.now();
  process.kill(server.pid, 'SIGHUP');
  const inReload = await longestCall(() => lastReload() === before);
  const reload = Math.round(performance.now() - askedAt);
  rows.push({ 'longest call at rest': atRest, 'longest call in the reload': inReload, 'the reload': reload });
}
console.log('Milliseconds, with the gateway on one core:');
console.table(rows);
await Promise.all([server.stop(), stage.upstream.stop(), stage.callers.close()]);
