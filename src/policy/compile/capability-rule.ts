import type { Kind } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { compileCondition } from '../conditions/condition.ts';
import type { Condition } from '../conditions/condition.ts';
import { twinFinder } from '../conditions/keys.ts';
import type { EntryOptions } from '../options.ts';
import { keyed } from './key-index.ts';
import type { Keyed } from './key-index.ts';

/** An entry that is `false`, which hides all that it matches. */
export interface HidingRule extends Keyed {
  readonly path: Path;
}

/** One line of an upstream's `tools`, `prompts` or `resources`, compiled. */
export interface CapabilityRule extends Keyed, Omit<EntryOptions, 'when' | 'approval'> {
  readonly path: Path;
  /** How the `by` of an audit record names the entry. */
  readonly label: string;
  readonly when: Condition | undefined;
  readonly approval: Condition | boolean;
  /** The arguments that `audit` names. */
  readonly auditedArguments: readonly string[];
  /** Finds one of those that a call also has in another spelling, so that its record could name the wrong thing. */
  readonly respeltAudited: (args: JsonObject) => string | undefined;
  /** A text that is equal for entries that ask the same of a caller. */
  readonly demands: string;
}

const PLACEHOLDER = /\{([^{}]+)\}/g;
const MAX_RESOURCE_LENGTH = 512;

export function compileCapabilityRule(
  kind: Kind,
  key: string,
  options: EntryOptions,
  path: Path,
  problems: Problem[],
): CapabilityRule {
  const { when, approval, audit } = options;
  const audited = [...(audit ?? '').matchAll(PLACEHOLDER)].map(([, name = '']) => name.trim());
  return {
    ...options,
    ...keyed(kind, key),
    path,
    label: path.join('.'),
    when: when === undefined ? undefined : conditionAt([...path, 'when'], when, problems),
    approval:
      typeof approval === 'string'
        ? (conditionAt([...path, 'approval'], approval, problems) ?? true)
        : approval,
    auditedArguments: audited,
    respeltAudited: twinFinder(audited.flatMap((name) => [name, name.split('.')[0] ?? ''])),
    demands: JSON.stringify({ ...options, audit: undefined }),
  };
}

/** What an entry asks of a resource that goes with it, a tool's view or a skill's other files: only its permission. */
export const permissionOnly = ({ key, permission, path }: CapabilityRule): CapabilityRule =>
  compileCapabilityRule(
    'resource',
    key,
    { permission, scopes: [], marks: [], refuseAfter: [], approval: false },
    path,
    [],
  );

/** A condition that does not compile is reported, and a policy with such a problem is never used. */
export function conditionAt(path: Path, source: string, problems: Problem[]): Condition | undefined {
  const compiled = compileCondition(source);
  if (!('problem' in compiled)) return compiled;
  problems.push({ path, message: compiled.problem, fix: compiled.fix });
  return undefined;
}

export function conditionsOf({ when, approval }: CapabilityRule): Condition[] {
  return [when, approval].filter((each) => typeof each === 'object');
}

/**
 * Fills in an `audit` template such as `case:{id}`. A name is tried as it is, then as a dotted path, and one
 * that is absent stays in braces.
 */
export function nameResource(template: string, args: JsonObject): string {
  const filled = template.replaceAll(PLACEHOLDER, (placeholder, written: string) => {
    const name = written.trim();
    const value = valueAt(args, [name]) ?? valueAt(args, name.split('.'));
    if (value === undefined) return placeholder;
    return typeof value === 'string' ? value : canonicalJson(value);
  });
  return filled.length > MAX_RESOURCE_LENGTH ? `${filled.slice(0, MAX_RESOURCE_LENGTH)}…` : filled;
}
