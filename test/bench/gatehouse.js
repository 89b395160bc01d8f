/** Starts the built product, and reads its audit trail afterwards. */
import { createReadStream, existsSync } from 'node:fs';
import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from '../support/servers.js';
import { plainConfig } from './configs.js';
import { HOST, run, script, serve } from './processes.js';

const CLI = script('../../dist/cli/main.js');

/** Redis shares the load's core, as it would be on another machine than the proxy. */
async function startRedis({ cores, loadServers, onEnd }, folder) {
  const port = await freePort();
  const args = ['--bind', HOST, '--port', String(port), '--save', '', '--dir', folder];
  const redis = await serve(cores.load, 'redis-server', args, port);
  loadServers.push(redis);
  onEnd(redis.stop);
  return { store: { redis: `redis://${HOST}:${port}` }, secret: crypto.randomUUID() + crypto.randomUUID() };
}

/** Bad tokens are left out: their callers are not known, and the rounds do not count them. */
async function countEvents(folder) {
  const counts = { attempt: 0, success: 0, failure: 0, denied: 0 };
  for (const name of (await readdir(folder)).filter((each) => each.endsWith('.jsonl'))) {
    for await (const line of createInterface({ input: createReadStream(join(folder, name)) })) {
      const { event, count = 1, reason } = JSON.parse(line);
      if (event in counts && reason !== 'invalid_token') counts[event] += count;
    }
  }
  return counts;
}

/** @param configure Changes the plain configuration. */
export const gatehouse = ({
  configure = (config) => config,
  prepare,
  pinned = false,
  redis = false,
} = {}) => ({
  checksTokens: true,

  async start(stage, folder, name) {
    if (!existsSync(CLI)) throw new Error('the product is not built: run npm run build');
    const file = join(folder, 'gatehouse.json');
    const config = {
      ...configure(plainConfig(stage)),
      ...(redis && (await startRedis(stage, folder))),
      listen: { host: HOST, port: 0 },
      ops: { host: HOST, port: 0 },
      dataDir: './data',
    };
    await writeFile(file, JSON.stringify(config, null, 2));
    await prepare?.(file);
    if (pinned) await run(stage.cores.proxy, process.execPath, [CLI, 'pin', '--config', file]);
    const profiling = stage.profile
      ? ['--cpu-prof', `--cpu-prof-dir=${stage.profile}`, `--cpu-prof-name=${name}.cpuprofile`]
      : [];
    const portOf = ({ output }) => Number(/"url":"[^"]*:(\d+)"/.exec(output())?.[1]);
    return serve(
      stage.cores.proxy,
      process.execPath,
      [...profiling, CLI, 'serve', '--config', file],
      0,
      portOf,
    );
  },

  /** To be called once the process has ended, and so has written everything. */
  async checkAudit(folder, { call, denial }) {
    const found = JSON.stringify(await countEvents(join(folder, 'data', 'audit')));
    const expected = JSON.stringify({ attempt: call, success: call, failure: 0, denied: denial });
    if (found !== expected) throw new Error(`the audit trail has ${found}, but should have ${expected}`);
  },
});
