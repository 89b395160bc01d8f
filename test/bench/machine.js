/** What Linux says about this machine and the processes on it. */
import { accessSync, constants, globSync, readFileSync, readlinkSync, statfsSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';

/** USER_HZ, the unit of the times in /proc, is 100 on every architecture that Node runs on. */
const MICROSECONDS_PER_TICK = 10_000;
const TMPFS_MAGIC = 0x01021994;

const proc = (path) => readFileSync(`/proc/${path}`, 'utf8');
const status = (pid, field) => new RegExp(`^${field}:\\s*(\\S+)`, 'm').exec(proc(`${pid}/status`))[1];

/** User and system time of all the process's threads, in microseconds. */
export function cpuTime(pid) {
  const stat = proc(`${pid}/stat`);
  const [user, system] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 13);
  return (Number(user) + Number(system)) * MICROSECONDS_PER_TICK;
}

export const residentBytes = (pid) => Number(status(pid, 'VmRSS')) * 1024;

/** The port on which a process listens at this IPv4 address, once it does. */
export function listeningPort(pid, host) {
  const address = Buffer.from(host.split('.').toReversed().map(Number)).toString('hex').toUpperCase();
  const sockets = proc('net/tcp').matchAll(
    new RegExp(`: ${address}:(\\w+) \\S+ 0A(?: +\\S+){5} +(\\d+)`, 'g'),
  );
  const open = globSync(`/proc/${pid}/fd/*`).map((link) => {
    try {
      return readlinkSync(link);
    } catch {
      return 'closed since';
    }
  });
  const [, port] = sockets.find(([, , inode]) => open.includes(`socket:[${inode}]`)) ?? [];
  return port && Number.parseInt(port, 16);
}

export const openFileLimit = () => Number(/^Max open files\s+\S+\s+(\d+)/m.exec(proc('self/limits'))[1]);

export const isInMemory = (folder) => statfsSync(folder).type === TMPFS_MAGIC;

/** The first and the last core that this process may use, since neighbours often share a physical core. */
export function chooseCores() {
  const allowed = status('self', 'Cpus_allowed_list').split(/[,-]/);
  return { proxy: Number(allowed[0]), load: Number(allowed.at(-1)) };
}

export const describeMachine = () => ({ cpu: cpus()[0].model, cores: cpus().length, node: process.version });

/** Debian puts nginx and HAProxy in /usr/sbin, which is not on an ordinary user's PATH. */
export function findProgram(name) {
  return [...process.env.PATH.split(':'), '/usr/sbin']
    .map((folder) => join(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}
