/** The proxies that run stdio-server.js. Its processes are on the load's core, as the HTTP upstream is. */
import { globSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { gatehouse } from './gatehouse.js';
import { HOST, script, serve } from './processes.js';

const commandIn = ({ cores }, folder) => [
  'taskset',
  '-c',
  `${cores.load}`,
  process.execPath,
  script('stdio-server.js'),
  folder,
];

async function countCalls(folder) {
  await pause(500);
  return globSync(join(folder, '*.calls')).reduce((sum, file) => sum + Number(readFileSync(file, 'utf8')), 0);
}

/** Left to themselves, both listen on every interface. */
const bridge = (path, argsFor) => ({
  countCalls,
  start(stage, folder) {
    const args = ['--host', HOST, '--port', '0', ...argsFor(commandIn(stage, folder))];
    return serve(stage.cores.proxy, process.execPath, [script(`../../node_modules/${path}`), ...args], 0);
  },
});

/** Its default logs each message, and without `--stateful` it starts a process for each request. */
export const supergateway = bridge('supergateway/dist/index.js', (command) => [
  ...'--outputTransport streamableHttp --stateful --logLevel none --stdio'.split(' '),
  command.map((word) => `'${word}'`).join(' '),
]);

export const mcpProxy = bridge('mcp-proxy/dist/bin/mcp-proxy.mjs', (command) => [
  '--no-eventStore',
  '--',
  ...command,
]);

export const gatehouseOnStdio = {
  ...gatehouse(),
  countCalls: (folder) => countCalls(join(folder, 'counts')),
  start(stage, folder, name) {
    // A command may not be given the folder that holds the config.
    const command = commandIn(stage, mkdirSync(join(folder, 'counts'), { recursive: true }));
    const configure = (config) => ({
      ...config,
      upstreams: { cases: { ...config.upstreams.cases, url: undefined, command } },
    });
    return gatehouse({ configure }).start(stage, folder, name);
  },
};
