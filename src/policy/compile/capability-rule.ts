import type { Kind } from '../../core/capability.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path, Problem } from '../../core/problem.ts';
import { UriPattern } from '../../mcp/uri-pattern.ts';
import { compileCondition } from '../conditions/condition.ts';
import type { Condition } from '../conditions/condition.ts';
import type { EntryOptions } from '../options.ts';

/** One line of an upstream's `tools`, `prompts` or `resources`, compiled. */
export interface CapabilityRule extends Omit<EntryOptions, 'when' | 'approval'> {
  readonly key: string;
  readonly path: Path;
  /** Set only for a resource whose key has variables or stars. */
  readonly pattern: UriPattern | undefined;
  readonly when: Condition | undefined;
  readonly approval: Condition | boolean;
  /** The arguments that `audit` names. */
  readonly auditedArguments: readonly string[];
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
  return {
    ...options,
    key,
    path,
    pattern: kind === 'resource' && /[{}*]/.test(key) ? new UriPattern(key) : undefined,
    when: when === undefined ? undefined : conditionAt([...path, 'when'], when, problems),
    approval:
      typeof approval === 'string'
        ? (conditionAt([...path, 'approval'], approval, problems) ?? true)
        : approval,
    auditedArguments: audit ? [...audit.matchAll(PLACEHOLDER)].map(([, name = '']) => name.trim()) : [],
  };
}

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

/** Fills in an `audit` template such as `case:{id}`. A name is tried as it is, then as a dotted path; one that is absent stays in braces. */
export function nameResource(template: string, args: JsonObject): string {
  const filled = template.replaceAll(PLACEHOLDER, (placeholder, written: string) => {
    const name = written.trim();
    const value = valueAt(args, [name]) ?? valueAt(args, name.split('.'));
    if (value === undefined) return placeholder;
    return typeof value === 'string' ? value : canonicalJson(value);
  });
  return filled.length > MAX_RESOURCE_LENGTH ? `${filled.slice(0, MAX_RESOURCE_LENGTH)}…` : filled;
}
