import { globSync, readFileSync } from 'node:fs';

/** A process that has exited, but that no init process has reaped, does not count. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** The children of a process, from Linux's /proc. */
export function childrenOf(pid) {
  const listed = globSync(`/proc/${pid}/task/*/children`).map((file) => {
    try {
      return readFileSync(file, 'utf8');
    } catch (error) {
      // A thread or a process may end between the listing and the reading.
      if (['ENOENT', 'ESRCH'].includes(error.code)) return '';
      throw error;
    }
  });
  return listed.join(' ').split(' ').filter(Boolean).map(Number);
}

export const descendantsOf = (pid) => childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);
