import { spawnSync } from 'node:child_process';
import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { spawn } from 'cross-spawn';
import { waitAtMost } from '../../../../core/async/wait.ts';
import { SECOND } from '../../../../core/clock.ts';

export interface ChildOptions {
  /** The program and its arguments. No shell reads them. */
  readonly command: readonly string[];
  /** The whole environment: nothing is inherited. */
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly cwd: string;
  readonly uid?: number | undefined;
  readonly gid?: number | undefined;
  /** How long each step of `end` waits before the next, in milliseconds. */
  readonly grace?: number | undefined;
}

/** A running command, with all that it starts. Whoever has one must read `stdout` and `stderr`. */
export interface ChildTree {
  readonly pid: number;
  /** A write after the child has gone is dropped. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves once the command has exited, its output has been read and its descendants are ended. */
  readonly exited: Promise<ChildExit>;
  /** Closes stdin, then sends SIGTERM, then SIGKILL, to the whole tree (stdio transport, "Shutdown"). */
  end(): Promise<ChildExit>;
}

export interface ChildExit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

const WINDOWS = process.platform === 'win32';
const running = new Set<() => void>();
const killAll = () => running.forEach((kill) => kill());

/** Rejects, with a message for the operator, if the program cannot be started. */
export async function startChild({ command, grace = SECOND, ...place }: ChildOptions): Promise<ChildTree> {
  const [program = '', ...args] = command;
  let child: ChildProcessWithoutNullStreams;
  try {
    // cross-spawn finds npx.cmd on Windows. `detached` starts a process group, which its descendants inherit.
    child = spawn(program, args, { ...place, detached: !WINDOWS, windowsHide: true });
    await once(child, 'spawn');
  } catch (error) {
    // oxlint-disable-next-line preserve-caught-error -- it repeats the arguments, which may hold a secret
    throw new Error(`${program} could not be started: ${whyNot(error as NodeJS.ErrnoException, place.cwd)}`);
  }
  const { stdin, stdout, stderr } = child;
  const pid = child.pid as number;
  const isAlive = () => child.exitCode === null && child.signalCode === null;
  // Windows finds a tree by its living root, and soon gives a dead one's id to another process.
  const signalTree = (signal: NodeJS.Signals) =>
    WINDOWS ? isAlive() && killTree(pid) : signalGroup(pid, signal);
  const kill = () => void signalTree('SIGKILL');
  if (running.add(kill).size === 1) process.on('exit', killAll);
  stdin.on('error', () => {});

  const left = new Promise<ChildExit>((resolve) => {
    child.once('exit', (code, signal) => resolve({ code, signal }));
  });
  // Descendants that hold the pipes put this off.
  const drained = new Promise((resolve) => child.once('close', resolve));
  const exited = left.then(async (exit) => {
    if (signalTree('SIGTERM')) {
      await waitAtMost(grace, drained);
      kill();
    }
    await waitAtMost(grace, drained);
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
    if (running.delete(kill) && running.size === 0) process.off('exit', killAll);
    return exit;
  });

  let ending: Promise<ChildExit> | undefined;
  const end = async () => {
    stdin.end();
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      await waitAtMost(grace, left);
      if (isAlive()) signalTree(signal);
    }
    return exited;
  };
  return { pid, stdin, stdout, stderr, exited, end: () => (ending ??= end()) };
}

/** Says whether anyone was left in the group. */
function signalGroup(leader: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(-leader, signal);
  } catch {
    return false;
  }
}

function killTree(root: number): boolean {
  const taskkill = join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', 'taskkill.exe');
  return (
    spawnSync(taskkill, ['/pid', `${root}`, '/T', '/F'], { stdio: 'ignore', windowsHide: true }).status === 0
  );
}

export function describeExit({ code, signal }: ChildExit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

function whyNot({ code = 'unknown error' }: NodeJS.ErrnoException, cwd: string): string {
  if (code !== 'ENOENT') return code === 'EACCES' || code === 'EPERM' ? 'permission denied' : code;
  return existsSync(cwd) ? 'there is no such program on the PATH' : `there is no folder ${cwd}`;
}
