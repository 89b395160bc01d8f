import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { text } from '../core/options.ts';
import type { Path, Problem } from '../core/problem.ts';
import { compilePolicy } from '../policy/compile/compile.ts';
import { linksOf } from '../policy/compile/pinned-links.ts';
import { entryOptions, guardOptions, policyShape, ruleOptions } from '../policy/options.ts';
import type { Policy } from '../policy/policy.ts';
import { crossChecks } from './cross-checks.ts';
import { checkNames } from './endpoint-checks.ts';
import { interpolate } from './interpolate.ts';
import { checkLockNames, lockFileIn, readLock } from './lock.ts';
import type { Lock } from './lock.ts';
import { configSchema } from './schema.ts';
import type { Config } from './schema.ts';
import { formatProblem, locateAll, readYamlFile, stampOf } from '../yaml/file.ts';
import type { FileStamps, LocatedProblem, YamlSource } from '../yaml/file.ts';
import { validate } from './zod-problems.ts';

export const DEFAULT_FILE = 'gatehouse.yaml';
/** A config and lock of this many bytes load in a few milliseconds, which is not worth a thread. */
const SMALL_PROJECT = 32 * 1024;

export interface Loaded {
  /** `dataDir` is absolute here. */
  readonly config: Config;
  readonly policy: Policy;
  /** Absent for a config that was given as an object. */
  readonly file: string | undefined;
  /** Where relative paths start: the file's folder, or for an object the working directory. It is absolute. */
  readonly folder: string;
  /** From `gatehouse.lock` beside the file. A config that was given as an object pins nothing. */
  readonly lock: Lock;
  readonly warnings: readonly LocatedProblem[];
  readonly locate: YamlSource['locate'];
  /** The config file, its lock, and the files that `${file:path}` names. */
  readonly sources: FileStamps;
}

type Locked = ReturnType<typeof readLock>;
const NO_LOCK: Locked = { lock: new Map(), faults: [] };

/** Lists every problem in a config at once. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';
  readonly problems: readonly LocatedProblem[];
  /** The files that were read or looked for. */
  readonly sources: FileStamps;

  constructor(problems: readonly LocatedProblem[], sources: FileStamps = new Map()) {
    super(problems.map(formatProblem).join('\n'));
    this.problems = problems;
    this.sources = sources;
  }
}

/** Throws a `ConfigError`. */
export function loadConfigFile(file: string): Loaded {
  return loadFile(file, readLock);
}

/** As `loadConfigFile`, for a gateway that is serving: requests do not wait for it. */
export async function reloadConfigFile(file: string): Promise<Loaded> {
  const sizeOf = (path: string) => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  if (sizeOf(file) + sizeOf(lockFileIn(dirname(file))) <= SMALL_PROJECT) return loadConfigFile(file);
  return (await import('./reload/background.ts')).loadInBackground(file);
}

/** For the command that brings the lock into line with the config. */
export function loadConfigFileWithoutLock(file: string): Loaded {
  return loadFile(file, () => NO_LOCK);
}

function loadFile(file: string, lockIn: typeof readLock): Loaded {
  const lockFile = lockFileIn(dirname(file));
  const sources = new Map([file, lockFile].map((path) => [path, stampOf(path)]));
  const source = readYamlFile(file);
  if (source.faults.length > 0) {
    const fix = 'Write one with "gatehouse init", or name another with --config.';
    const absent = file === DEFAULT_FILE && !existsSync(file);
    const faults = source.faults.map((fault) => (absent ? { ...fault, fix } : fault));
    throw new ConfigError(faults, sources);
  }
  const { value, problems } = interpolate(source.value, dirname(file), sources);
  return load(value, problems, { file, locate: source.locate, sources }, lockIn(lockFile));
}

/** Throws a `ConfigError`. An object's strings are taken as they are, without `${...}`. */
export function loadConfig(value: unknown): Loaded {
  const locate = (path: Path) => ({ file: ['config', ...path].join('.'), line: 0, column: 0 });
  return load(value, [], { file: undefined, locate, sources: new Map() }, NO_LOCK);
}

function load(
  value: unknown,
  unresolved: readonly Problem[],
  { file, locate, sources }: Pick<Loaded, 'file' | 'locate' | 'sources'>,
  { lock, faults }: Locked,
): Loaded {
  const { data: config, problems: invalid } = validate(configSchema, value);
  // The links travel in the config, so that whatever compiles it again, on another thread or from the trail, has them.
  for (const [name, pinned] of lock) {
    const [upstream, links] = [config?.upstreams[name], linksOf(pinned.definitions)];
    if (upstream && links) Object.assign(upstream, { links });
  }
  const compiled = config && compilePolicy(config);
  const isUnresolved = ({ path }: Problem) =>
    unresolved.some((each) => each.path.join('\n') === path.join('\n'));
  const folder = resolve(dirname(file ?? '.'));
  const found = [
    ...invalid,
    ...checkLockNames(lock, Object.keys(config?.upstreams ?? {})),
    ...(config && compiled
      ? [
          ...crossChecks(config, folder, file),
          ...compiled.problems,
          ...checkNames({ config, policy: compiled.policy.at(Date.now()), lock }),
        ]
      : checkValidPart(value)),
  ];

  const problems = locateAll([...unresolved, ...found.filter((problem) => !isUnresolved(problem))], locate);
  problems.push(...faults);
  if (!config || !compiled || problems.some((problem) => !problem.warning))
    throw new ConfigError(problems, sources);
  config.dataDir = resolve(folder, config.dataDir);
  return {
    config,
    policy: compiled.policy.at(Date.now()),
    file,
    folder,
    lock,
    warnings: problems,
    locate,
    sources,
  };
}

const validEntries = z
  .record(z.string(), entryOptions.optional().catch(undefined))
  .transform((entries) =>
    Object.fromEntries(Object.entries(entries).flatMap(([key, entry]) => (entry ? [[key, entry]] : []))),
  )
  .catch({});

/** The policy without its invalid rules, guards and entries, each of which keeps its place. */
const validPart = z.object({
  issuers: z.array(z.object({ issuer: text })).default([]),
  admin: z.object({}).optional().catch({}),
  roles: policyShape.roles,
  // One that is invalid keeps its name, so that the guards which use it are not reported too.
  detectors: z.record(z.string(), z.object({ pattern: text }).catch({ pattern: '.' })).catch({}),
  rules: z.array(ruleOptions.catch({ match: {}, deny: true })).catch([]),
  guards: z.array(guardOptions.catch(() => guardOptions.parse({}))).catch([]),
  upstreams: z.record(
    z.string(),
    z.object({
      tools: validEntries,
      prompts: validEntries,
      resources: validEntries,
      scopes: z.array(text).catch([]),
    }),
  ),
});

/** Checks the valid part of a policy, so that one schema error does not hide its other faults until the next run. */
function checkValidPart(value: unknown): Problem[] {
  const { data } = validPart.safeParse(value);
  return data ? compilePolicy(data).problems.filter((problem) => !problem.warning) : [];
}
