import { dirname } from 'node:path';
import type { z } from 'zod';
import { interpolate } from '../config/interpolate.ts';
import { validate } from '../config/zod-problems.ts';
import { formatProblem, locateAll, readYamlFile } from '../yaml/file.ts';
import type { LocatedProblem } from '../yaml/file.ts';
import type { Log } from '../core/log.ts';
import { didYouMean } from '../core/problem.ts';
import type { Problem } from '../core/problem.ts';
import { compileLocalPolicy, policyFileSchema } from './policy.ts';
import type { LocalPolicy } from './policy.ts';

/** Reads the file of `--policy`. It throws with every problem at once, as the gateway's config does. */
export function readPolicyFile(file: string, name: string, log: Log): LocalPolicy {
  const refuse = (problems: readonly LocatedProblem[]) => new Error(problems.map(formatProblem).join('\n'));
  const source = readYamlFile(file);
  if (source.faults.length > 0) throw refuse(source.faults);
  const { value, problems: unresolved } = interpolate(source.value, dirname(file));
  const { data, problems: invalid } = validate(policyFileSchema, value);
  const local = data && compileLocalPolicy(data, name);
  const found = [
    ...unresolved,
    ...invalid,
    ...(data ? checkName(data, name) : []),
    ...(local?.problems ?? []),
  ];
  const problems = locateAll(found, source.locate);
  if (!local || problems.some(({ warning }) => !warning)) throw refuse(problems);
  for (const warning of problems) log.warn({}, formatProblem(warning));
  return local;
}

/** A name that is misspelt on either side would leave the server without the rules that were meant for it. */
function checkName({ upstreams }: z.output<typeof policyFileSchema>, name: string): Problem[] {
  const names = Object.keys(upstreams);
  if (names.length === 0 || names.includes(name)) return [];
  const fix = didYouMean(name, names) ?? `Set --name to one of these, or add ${JSON.stringify(name)}: {}.`;
  return [
    { path: ['upstreams'], atKey: true, message: `there is no entry for ${JSON.stringify(name)}`, fix },
  ];
}
