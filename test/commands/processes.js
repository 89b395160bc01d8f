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
  const listed = globSync(`/proc/${pid}/task/*/children`).map((file) => readFileSync(file, 'utf8'));
  return listed.join(' ').split(' ').filter(Boolean).map(Number);
}

export const descendantsOf = (pid) => childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);
