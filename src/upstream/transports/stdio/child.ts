import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { waitAtMost } from '../../../core/async/wait.ts';
import { SECOND } from '../../../core/clock.ts';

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

/** execa's own cleanup would take over the signals that start a graceful shutdown. */
const running = new Set<() => void>();
const killAll = () => running.forEach((kill) => kill());

/** Rejects, with a message for the operator, if the program cannot be started. */
export async function startChild({ command, grace = SECOND, ...place }: ChildOptions): Promise<ChildTree> {
  const { execa } = await import('execa');
  const [program = '', ...args] = command;
  const subprocess = execa(program, args, {
    ...(place as Pick<ChildOptions, 'env' | 'cwd'>),
    extendEnv: false,
    buffer: false,
    reject: false,
    cleanup: false,
    killDescendants: true,
    forceKillAfterDelay: false,
  });
  const { pid, stdin, stdout, stderr, nodeChildProcess } = subprocess;
  if (pid === undefined) {
    // execa's message repeats the arguments, which may hold a secret.
    const { code, originalMessage } = await subprocess;
    throw new Error(`${program} could not be started: ${whyNot(code, originalMessage, place.cwd)}`);
  }
  const kill = () => void subprocess.kill('SIGKILL');
  if (running.add(kill).size === 1) process.on('exit', killAll);
  stdin.on('error', () => {});

  const left = once(nodeChildProcess, 'exit') as Promise<[ChildExit['code'], ChildExit['signal']]>;
  const exited = left.then(async ([code, signal]) => {
    // execa settles once the pipes have closed, which descendants that hold them put off.
    if (subprocess.kill('SIGTERM')) await waitAtMost(grace, subprocess);
    kill();
    await waitAtMost(grace, subprocess);
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
    if (running.delete(kill) && running.size === 0) process.off('exit', killAll);
    return { code, signal };
  });

  let ending: Promise<ChildExit> | undefined;
  const end = async () => {
    stdin.end();
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      await waitAtMost(grace, left);
      if (nodeChildProcess.exitCode === null && nodeChildProcess.signalCode === null) subprocess.kill(signal);
    }
    return exited;
  };
  return { pid, stdin, stdout, stderr, exited, end: () => (ending ??= end()) };
}

export function describeExit({ code, signal }: ChildExit): string {
  return signal ? `was ended by ${signal}` : `exited with code ${code}`;
}

function whyNot(code: string | undefined, message: string | undefined, cwd: string): string {
  if (code !== 'ENOENT')
    return code === 'EACCES' ? 'permission denied' : (code ?? message ?? 'unknown error');
  return existsSync(cwd) ? 'there is no such program on the PATH' : `there is no folder ${cwd}`;
}
