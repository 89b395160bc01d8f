import { hash } from 'node:crypto';
import type { Kind } from '../../core/capability.ts';
import type { Path, Problem } from '../../core/problem.ts';
import type { Condition } from '../conditions/condition.ts';
import { conditionAt } from './capability-rule.ts';
import type { Spellings } from './capability-table.ts';
import { compileFilter } from './guard-lists.ts';
import type { KindFilter } from './guard-lists.ts';
import { NameSet } from './names.ts';
import type { ControlOptions, GuardOptions, MatchOptions } from '../options.ts';
import type { Budget } from '../evaluate/obligations.ts';
import { compileScanRules } from './scan-rule.ts';
import type { Detectors, ScanRule } from './scan-rule.ts';

/** A guard from the file, from the flags of `serve`, or stored at run time. All three are evaluated alike. */
export interface Guard {
  readonly name: string;
  /** Where the guard was written. It starts with `guards`, `flags` or `controls`. */
  readonly path: Path;
  /** How the `by` of an audit record names the guard: `guards.NAME`, `controls.NAME` or `flags`. */
  readonly label: string;
  readonly options: GuardOptions;
  readonly match: MatchOptions | undefined;
  readonly coversUpstream: (upstream: string) => boolean;
  readonly filters: Readonly<Record<Kind, KindFilter>>;
  readonly requireApproval: NameSet;
  readonly conditions: readonly {
    readonly tools: NameSet;
    readonly when: Condition;
    readonly message: string | undefined;
    readonly path: Path;
    readonly by: string;
  }[];
  /** A budget without `tools` counts calls of every kind. */
  readonly budgets: readonly { readonly tools: NameSet | undefined; readonly budget: Budget }[];
  readonly scans: readonly ScanRule[];
  /** Whether it changes nothing, and only has recorded what it would do. */
  readonly observes: boolean;
  readonly halt: 'stopped' | 'paused' | undefined;
  /** Whether this is a control that acts as a deny rule. */
  readonly deny: boolean;
}

const EVERY_TOOL = ['*'];

export function compileGuard(
  options: GuardOptions & Partial<ControlOptions>,
  path: Path,
  detectors: Detectors,
  problems: Problem[],
): Guard {
  const name = options.name ?? path.join('.');
  const observes = options.mode === 'observe';
  // A guard without a name is known by whom it covers, so that moving it in the file keeps its counters.
  const identity = [observes ? 'observing' : path[0], options.name ?? [options.match, options.upstreams]];
  const label = path[0] === 'guards' && options.name ? `guards.${name}` : path.join('.');
  const filterOf = (kind: Kind) => compileFilter(kind, options, path, problems);
  return {
    name,
    path,
    label,
    options,
    match: options.match,
    coversUpstream: (upstream) => options.upstreams?.includes(upstream) ?? true,
    filters: { tool: filterOf('tool'), prompt: filterOf('prompt'), resource: filterOf('resource') },
    requireApproval: new NameSet(options.requireApproval),
    conditions: options.conditions.flatMap(({ tools = EVERY_TOOL, when: source, message }, index) => {
      const at = [...path, 'conditions', index, 'when'];
      const when = conditionAt(at, source, problems);
      return when ? [{ tools: new NameSet(tools), when, message, path: at, by: label }] : [];
    }),
    budgets: options.budgets.map(({ calls, per, tools }) => {
      const digest = hash('sha256', JSON.stringify([identity, per, tools?.toSorted()]), 'base64url');
      const key = digest.slice(0, 16);
      return {
        tools: tools && new NameSet(tools),
        budget: { key, guard: observes ? `${name} (observing)` : name, by: label, calls, per, tools },
      };
    }),
    scans: compileScanRules(options, { path, label }, detectors, problems),
    observes,
    halt: options.stopped ? 'stopped' : options.paused ? 'paused' : undefined,
    deny: options.deny ?? false,
  };
}

/** The budgets of a guard that count a call. */
export function budgetsOn({ budgets }: Guard, kind: Kind, { folded }: Spellings): Guard['budgets'] {
  return budgets.filter(({ tools }) => !tools || (kind === 'tool' && tools.has(folded[0] ?? '')));
}
