import type { Readable, Writable } from 'node:stream';
import { waitAtMost } from '../core/async/wait.ts';
import { SECOND } from '../core/clock.ts';
import type { Log } from '../core/log.ts';
import { describeExit, startChild } from '../upstream/transports/stdio/process/child.ts';
import type { WrapOptions } from './instance.ts';
import { guardAgainstOrphans } from './orphan-guard.ts';
import { speedUpIfLarge } from './save-memory.ts';
import { WrappedServer } from './stdio/server.ts';
import { SkippedLines } from './stdio/skipped-lines.ts';

/** How long the requests in the gate have to end, once the client or the server has left. */
const CLOSING_GRACE = 5 * SECOND;

/** Serves a command through the gate on stdin and stdout, until one side leaves. Gives the exit code. */
export async function runWrap(options: WrapOptions, signalled: Promise<void>, log: Log): Promise<number> {
  const { stdin, stdout, stderr } = process;
  // With the key, the server could ask for approvals in the wrap's name.
  const { GATEHOUSE_KEY: _key, ...env } = process.env;
  const child = await startChild({ command: options.command, env, cwd: process.cwd() });
  using _guard = guardAgainstOrphans(child.pid);
  using fromServer = new SkippedLines('server', log);
  using fromClient = new SkippedLines('client', log);
  await using stack = new AsyncDisposableStack();
  const server = new WrappedServer(child, fromServer);
  stack.defer(() => server.close());
  child.stderr.on('data', (chunk: Buffer) => stderr.write(chunk));

  // The gate is loaded while the server starts, so that the client waits for only the slower of the two.
  const [{ openGate }, { StdioClient }] = await Promise.all([
    import('./instance.ts'),
    import('./stdio/client.ts'),
  ]);
  const gate = await openGate(options, server, log, stack);
  const client = new StdioClient(stdin, stdout, gate.serve, fromClient);
  const closed = client.read();
  for (const source of [stdin, child.stdout]) source.on('data', speedUpIfLarge);
  pace(stdin, child.stdin);
  pace(child.stdout, stdout);
  pace(child.stderr, stderr);

  const settle = () => waitAtMost(CLOSING_GRACE, gate.idle());
  const failure = await Promise.race([
    signalled,
    closed.then(settle),
    gate.stopped.then(() => ({ code: 1, message: 'an operator has stopped this session' })),
    child.exited.then(async (exit) => {
      // Its last answers may still be in the filters.
      await settle();
      return { code: exit.code ?? 1, message: `the server ${describeExit(exit)}` };
    }),
  ]);
  client.close();
  if (failure) log.error({}, failure.message);
  return failure ? failure.code : 0;
}

/** Stops reading `source` for as long as `target` does not keep up. */
function pace(source: Readable, target: Writable): void {
  source.on('data', () => target.writableNeedDrain && source.pause());
  target.on('drain', () => source.resume());
}
