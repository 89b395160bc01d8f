import { spawn } from 'node:child_process';

const SCRIPT = 'read -r _; sleep 1; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"';

/**
 * Ends a process group if this process is killed, when it can do nothing itself. A shell waits on a pipe, which
 * then closes. Windows has no process groups, so there the server has only the end of its stdin to go by.
 */
export function guardAgainstOrphans(group: number): Disposable | undefined {
  if (process.platform === 'win32') return undefined;
  const shell = spawn('/bin/sh', ['-c', SCRIPT, 'gatehouse-orphan-guard', `${group}`], {
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: '/usr/bin:/bin' },
    detached: true,
  });
  // An image without a shell is no reason not to serve.
  shell.on('error', () => {});
  return { [Symbol.dispose]: () => void shell.kill('SIGKILL') };
}
