/** Child processes, each pinned to one core. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { findProgram, listeningPort } from './machine.js';

export const HOST = '127.0.0.1';

const START_MS = 60_000;
const STOP_MS = 20_000;
const KEPT_OUTPUT = 4000;

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

export class NotInstalled extends Error {}

export const script = (path) => fileURLToPath(new URL(path, import.meta.url));

/** taskset replaces itself with the program, so the pid is the program's. */
export function launch(core, program, args, { stdout = 'ignore' } = {}) {
  const path = program === process.execPath ? program : findProgram(program);
  if (!path) throw new NotInstalled(`${program} is not installed`);
  const child = spawn('taskset', ['-c', String(core), path, ...args], { stdio: ['ignore', stdout, 'pipe'] });
  running.add(child);
  const closed = once(child, 'close').finally(() => running.delete(child));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => (output = (output + text).slice(-KEPT_OUTPUT)));
  }
  return {
    pid: child.pid,
    output: () => output.trim(),
    isRunning: () => running.has(child),
    exitCode: async () => (await closed)[0],
    async stop() {
      child.kill();
      const timer = setTimeout(() => child.kill('SIGKILL'), STOP_MS);
      await closed;
      clearTimeout(timer);
    },
  };
}

/** Runs a program to its end and returns the last of what it printed. */
export async function run(core, program, args) {
  const child = launch(core, program, args, { stdout: 'pipe' });
  if ((await child.exitCode()) !== 0) throw new Error(child.output() || `${program} failed`);
  return child.output();
}

function accepts(port) {
  const socket = connect(port, HOST);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** Starts a server and waits until it listens on `given`. If that is 0, `portOf` finds the port that it got. */
export async function serve(core, program, args, given, portOf = ({ pid }) => listeningPort(pid, HOST)) {
  const child = launch(core, program, args);
  const deadline = Date.now() + START_MS;
  let port = given;
  while (!(port ||= portOf(child)) || !(await accepts(port))) {
    if (!child.isRunning() || Date.now() > deadline) {
      await child.stop();
      throw new Error(`did not start: ${child.output()}`);
    }
    await pause(25);
  }
  return { ...child, port, origin: `http://${HOST}:${port}` };
}

/** Starts one of the benchmark's own servers, which all take their settings as one JSON argument. */
export function serveScript(core, path, settings) {
  return serve(
    core,
    process.execPath,
    [script(path), JSON.stringify({ ...settings, host: HOST, port: 0 })],
    0,
  );
}
