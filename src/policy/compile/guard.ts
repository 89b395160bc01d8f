import { hash } from 'node:crypto';
import type { Path, Problem } from '../../core/problem.ts';
import type { Condition } from '../conditions/condition.ts';
import { conditionAt } from './capability-rule.ts';
import { NameSet } from './names.ts';
import type { ControlOptions, GuardOptions, MatchOptions } from '../options.ts';
import type { Budget } from '../evaluate/obligations.ts';

/** A guard from the file, from the flags of `serve`, or stored at run time. All three are evaluated alike. */
export interface Guard {
  readonly name: string;
  /** Where the guard was written. It starts with `guards`, `flags` or `controls`. */
  readonly path: Path;
  readonly options: GuardOptions;
  readonly match: MatchOptions | undefined;
  readonly coversUpstream: (upstream: string) => boolean;
  readonly allowTools: NameSet | undefined;
  readonly denyTools: NameSet;
  readonly requireApproval: NameSet;
  readonly conditions: readonly { readonly tools: NameSet; readonly when: Condition; readonly path: Path }[];
  readonly budgets: readonly { readonly tools: NameSet; readonly budget: Budget }[];
  readonly halt: 'stopped' | 'paused' | undefined;
}

const EVERY_TOOL = ['*'];

export function compileGuard(
  options: GuardOptions & Partial<ControlOptions>,
  path: Path,
  problems: Problem[],
): Guard {
  const name = options.name ?? path.join('.');
  // A guard without a name is known by whom it covers, so that moving it in the file keeps its counters.
  const identity = [path[0], options.name ?? [options.match, options.upstreams]];
  return {
    name,
    path,
    options,
    match: options.match,
    coversUpstream: (upstream) => options.upstreams?.includes(upstream) ?? true,
    allowTools: options.allowTools && new NameSet(options.allowTools),
    denyTools: new NameSet(options.denyTools),
    requireApproval: new NameSet(options.requireApproval),
    conditions: options.conditions.flatMap(({ tools = EVERY_TOOL, when: source }, index) => {
      const at = [...path, 'conditions', index, 'when'];
      const when = conditionAt(at, source, problems);
      return when ? [{ tools: new NameSet(tools), when, path: at }] : [];
    }),
    budgets: options.budgets.map(({ calls, per, tools }) => {
      const digest = hash('sha256', JSON.stringify([identity, per, tools?.toSorted()]), 'base64url');
      const key = digest.slice(0, 16);
      return { tools: new NameSet(tools ?? EVERY_TOOL), budget: { key, guard: name, calls, per, tools } };
    }),
    halt: options.stopped ? 'stopped' : options.paused ? 'paused' : undefined,
  };
}

/** The setting by which a guard takes a tool away, if it does. A denial takes precedence. */
export function removedBy(guard: Guard, foldedName: string): 'denyTools' | 'allowTools' | undefined {
  if (guard.denyTools.has(foldedName)) return 'denyTools';
  return guard.allowTools?.has(foldedName) === false ? 'allowTools' : undefined;
}
