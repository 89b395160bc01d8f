import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startGateway } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { isRunning } from './processes.js';

export const SCRIPTED = [process.execPath, join(import.meta.dirname, 'server.js')];
export const OPEN = {
  tools: { '*': 'cases:read' },
  prompts: { '*': 'cases:read' },
  resources: { 'note://{+path}': 'cases:read' },
};

/** What a tool of the scripted server gave, from a raw answer or a client's result. */
export const valueOf = (answer) => JSON.parse((answer.json?.result ?? answer).content[0].text);

/** The settings of an upstream that is the scripted server, and ways to see what its processes got. */
export function scripted() {
  const folder = scratchFolder();
  const record = join(folder, 'record.jsonl');
  const lines = () =>
    existsSync(record)
      ? readFileSync(record, 'utf8')
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  const pids = () => [...new Set(lines().map(({ pid }) => pid))];
  return {
    folder,
    pids,
    recorded: () => readFileSync(record, 'utf8'),
    running: () => pids().filter(isRunning),
    received: (method) =>
      lines()
        .map(({ message }) => message)
        .filter((each) => !method || each.method === method),
    settings: ({ env, process, ...rest } = {}) => ({
      url: undefined,
      command: SCRIPTED,
      env: { RECORD: record, ...env },
      process: { root: join(folder, 'homes'), ...process },
      ...OPEN,
      ...rest,
    }),
  };
}

/** A gateway whose one upstream is the scripted server. `top` is laid over the rest of the config. */
export async function startCommandGateway(changes, top, options) {
  const server = scripted();
  return Object.assign(await startGateway({ cases: server.settings(changes), ...top }, options), { server });
}
