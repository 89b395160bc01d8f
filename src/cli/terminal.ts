import { escapeInvisible } from '../yaml/invisible.ts';
import type { Log } from '../core/log.ts';

export const EXIT = { fine: 0, findings: 1, usage: 2 } as const;

const silent = () => {};
/** For the parts of the gateway that a command borrows, since it reports their faults itself. */
export const NO_LOG: Log = { debug: silent, info: silent, warn: silent, error: silent };

export function print(...lines: string[]): void {
  process.stdout.write(`${escapeInvisible(lines.join('\n'))}\n`);
}

export function printError(...lines: string[]): void {
  process.stderr.write(`${escapeInvisible(lines.join('\n'))}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** One line on stderr that the next one replaces. It shows only on a terminal; `''` clears it. */
export function showProgress(line: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\u001B[K${escapeInvisible(line)}`);
}

export const plural = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
