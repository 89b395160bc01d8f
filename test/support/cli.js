import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { baseConfig, handleOn, surroundings } from './gateway.js';
import { atEnd, scratchFolder } from './servers.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Starts a program, and kills it when the test ends. `stdout` and `stderr` grow as it writes. */
export function start(command, args, { input = '', env, ...options } = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, ...env } });
  const running = { child, stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (text) => (running[name] += text));
  child.stdin.on('error', () => {});
  if (input.pipe) input.pipe(child.stdin);
  else child.stdin.end(input);
  running.exited = once(child, 'close').then(([code]) => Object.assign(running, { code }));
  running.stop = (signal = 'SIGTERM') => (child.kill(signal), running.exited);

  /** Resolves with the first match of `pattern` in the output, and rejects if the program ends without one. */
  running.until = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(running.stdout) ?? pattern.exec(running.stderr);
        if (!match) return;
        for (const stream of [child.stdout, child.stderr]) stream.off('data', look);
        resolve(match);
      };
      for (const stream of [child.stdout, child.stderr]) stream.on('data', look);
      running.exited.then(
        () => reject(new Error(`${command} ended:\n${running.stdout}${running.stderr}`)),
        reject,
      );
      look();
    });
  atEnd(() => running.stop('SIGKILL').catch(() => {}));
  return running;
}

export const startCli = (args, { nodeFlags = [], ...options } = {}) =>
  start(process.execPath, [...nodeFlags, CLI, ...args], options);

/** Runs the built command to its end. */
export const runCli = (args, options) => startCli(args, options).exited;

export function writeConfig(config, folder = scratchFolder()) {
  const file = join(folder, 'gatehouse.yaml');
  writeFileSync(file, typeof config === 'string' ? config : stringify(config));
  return file;
}

/** Where a `gatehouse serve` listens, once it does. */
export async function addressesOf(running) {
  return JSON.parse((await running.until(/^.*"msg":"listening".*$/m))[0]);
}

/** As `startGateway`, but `gatehouse serve` in a process of its own. */
export async function serveGateway(changes = {}, { args = [], env, nodeFlags, ...options } = {}) {
  const world = await surroundings(options);
  const config = baseConfig(world, typeof changes === 'function' ? changes(world) : changes);
  const file = writeConfig(config);
  const running = startCli(['serve', '--config', file, ...args], { env, nodeFlags });
  return Object.assign(await handleOn(world, config, await addressesOf(running)), { file, running });
}
