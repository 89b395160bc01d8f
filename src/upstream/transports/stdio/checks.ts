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

const KEEP_OUT =
  "A caller could reach other people's files, or change the code that npx runs. Use {dir}, or move process.root.";

/**
 * The first fault in where a command runs and what it is given. `all` are the commands of the config. The problem's
 * path starts at the upstream.
 */
export function commandProblem(
  placed: PlacedCommand,
  own: OwnFiles,
  all: readonly PlacedCommand[],
): Problem | undefined {
  const { command, cwd, folders } = placeFor(placed, '');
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
  const faultOf = (path: string, subject: string) => {
    const found = exposed(path, own);
    if (found) return { message: `${subject} overlaps ${found}`, fix: KEEP_APART };
    if (Object.values(folders).some((folder) => encloses(folder, path))) return undefined;
    const other = all.find((each) => overlaps(path, rootOf(each)));
    return (
      other && { message: `${subject} overlaps the folders of ${other.name}'s processes`, fix: KEEP_OUT }
    );
  };
  const inCwd = faultOf(cwd, 'this folder');
  if (inCwd) return { path: ['cwd'], ...inCwd };
  for (const [index, argument] of command.entries().drop(1)) {
    const paths = [argument, /^-[\w-]+=(.+)/.exec(argument)?.[1] ?? argument];
    const fault = paths.map((path) => faultOf(resolve(cwd, path), 'as a path, this argument')).find(Boolean);
    if (fault) return { path: ['command', index], ...fault };
  }
  return undefined;
}

function exposed(path: string, { dataDir, config }: OwnFiles): string | undefined {
  if (config && encloses(realPathOf(path), realPathOf(config))) return 'the config file';
  return overlaps(path, dataDir) ? 'dataDir' : undefined;
}

function overlaps(one: string, other: string): boolean {
  const [a, b] = [realPathOf(one), realPathOf(other)];
  return encloses(a, b) || encloses(b, a);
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
