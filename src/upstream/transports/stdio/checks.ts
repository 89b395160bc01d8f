import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import type { Problem } from '../../../core/problem.ts';
import { placeFor, rootOf } from './placement.ts';
import type { PlacedCommand } from './placement.ts';

/** The gateway's own files, which no command may be pointed at. Both paths are absolute. */
export interface OwnFiles {
  readonly dataDir: string;
  readonly config: string | undefined;
}

const KEEP_APART =
  "A caller could reach the gateway's secret or change its policy. Keep the two in separate folders.";

/** The first fault in where a command runs and what it is given. Its path starts at the upstream. */
export function commandProblem(placed: PlacedCommand, own: OwnFiles): Problem | undefined {
  const { command, cwd } = placeFor(placed, '');
  if (/\s/.test(placed.command[0] ?? '') && command.length === 1 && !existsSync(command[0] ?? '')) {
    const fix = 'No shell splits it, so give each word as an item: [npx, -y, some-server].';
    return { path: ['command', 0], message: 'this would be taken as the name of one program', fix };
  }
  const inRoot = exposed(rootOf(placed), own);
  if (inRoot) {
    const fix = 'Give process.root a folder of its own, outside dataDir.';
    return {
      path: ['process', 'root'],
      message: `the folders of its processes would overlap ${inRoot}`,
      fix,
    };
  }
  const inCwd = exposed(cwd, own);
  if (inCwd) return { path: ['cwd'], message: `this folder overlaps ${inCwd}`, fix: KEEP_APART };
  for (const [index, argument] of command.entries().drop(1)) {
    const paths = [argument, /^-[\w-]+=(.+)/.exec(argument)?.[1]];
    const found = paths.map((path) => path && exposed(resolve(cwd, path), own)).find(Boolean);
    if (found)
      return {
        path: ['command', index],
        message: `as a path, this argument overlaps ${found}`,
        fix: KEEP_APART,
      };
  }
  return undefined;
}

function exposed(path: string, { dataDir, config }: OwnFiles): string | undefined {
  const [real, data] = [realPathOf(path), realPathOf(dataDir)];
  if (config && encloses(real, realPathOf(config))) return 'the config file';
  return encloses(real, data) || encloses(data, real) ? 'dataDir' : undefined;
}

function encloses(outer: string, inner: string): boolean {
  const way = relative(outer, inner);
  return !isAbsolute(way) && way.split(/[\\/]/)[0] !== '..';
}

/** With links followed as far as the path exists. */
function realPathOf(path: string): string {
  if (existsSync(path)) return realpathSync(path);
  return dirname(path) === path ? path : join(realPathOf(dirname(path)), basename(path));
}
