import { KnownNames } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import type { Finder } from '../../scan/finder.ts';
import { CARDS } from '../../scan/finders/cards.ts';
import { patternFinder } from '../../scan/finders/pattern.ts';
import { SECRETS } from '../../scan/finders/secrets.ts';
import type { GuardOptions, PolicyOptions } from '../options.ts';
import { NameSet } from './names.ts';

/** By the name that `find` uses. */
export type Detectors = ReadonlyMap<string, Finder>;

/** One item of a guard's `scan`, compiled. */
export interface ScanRule {
  readonly finders: readonly Finder[];
  readonly in: 'results' | 'arguments';
  readonly action: 'redact' | 'refuse' | 'record';
  /** Absent: calls of every kind. */
  readonly tools: NameSet | undefined;
  readonly marks: readonly string[];
  /** Whether its guard only observes. */
  readonly observes: boolean;
  readonly path: Path;
  readonly by: string;
}

export function compileDetectors({ detectors = {} }: PolicyOptions, problems: Problem[]): Detectors {
  const finders = new Map([SECRETS, CARDS].map((finder) => [finder.kind, finder]));
  for (const [name, { pattern }] of Object.entries(detectors)) {
    const finder = patternFinder(name, pattern);
    if (finders.has(name) || name === 'credential')
      problems.push({
        path: ['detectors', name],
        atKey: true,
        message: `${name} is built in`,
        fix: 'Choose another name.',
      });
    else if (typeof finder === 'string')
      problems.push({ path: ['detectors', name, 'pattern'], message: finder });
    else finders.set(name, finder);
  }
  return finders;
}

export function compileScanRules(
  { scan = [], mode }: GuardOptions,
  guard: { readonly path: Path; readonly label: string },
  detectors: Detectors,
  problems: Problem[],
): ScanRule[] {
  return scan.map((rule, index) => {
    const path = [...guard.path, 'scan', index];
    problems.push(...new KnownNames('detector', [...detectors.keys()]).check(rule.find, [...path, 'find']));
    return {
      finders: rule.find.flatMap((name) => detectors.get(name) ?? []),
      in: rule.in,
      action: rule.then ?? (rule.in === 'results' ? 'redact' : 'refuse'),
      tools: rule.tools && new NameSet(rule.tools),
      marks: rule.marks,
      observes: mode === 'observe',
      path,
      by: guard.label,
    };
  });
}
