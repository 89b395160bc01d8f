import { join } from 'node:path';
import { z } from 'zod';
import type { Capability } from '../core/capability.ts';
import { isObject } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { describeError } from '../core/log.ts';
import type { Problem } from '../core/problem.ts';
import { readText, whyUnreadable } from '../yaml/file.ts';
import type { LocatedProblem } from '../yaml/file.ts';

export const LOCK_NAME = 'gatehouse.lock';
/** Version 2 adds variants and skills. A lock without either is written as version 1, which every release reads. */
const LATEST_VERSION = 2;

/** What one upstream offered when it was pinned. It has the shape of a live listing. */
export interface Pinned {
  readonly instructions: readonly string[];
  /** A name occurs once for each variant, the latest last. A plain resource is only `{ uri }`: it is noted, not pinned. */
  readonly definitions: readonly { readonly capability: Capability; readonly definition: JsonObject }[];
  /** How often `pin --reset` was run. When it rises, gateways forget the drift that they have seen. */
  readonly resets?: number | undefined;
}

/** The pins of each upstream. The map is empty where there is no lock file. */
export type Lock = ReadonlyMap<string, Pinned>;

/** One list of the lock. Its definitions are not copied, since a copy could lose a member such as `__proto__`. */
const definitions = (nameMember: string, shape: Omit<Capability, 'name'>) =>
  z.array(
    z
      .custom<JsonObject>(
        (value) => isObject(value) && typeof value[nameMember] === 'string',
        `expected a definition with a ${nameMember}`,
      )
      .transform((definition) => ({
        capability: { ...shape, name: definition[nameMember] as string },
        definition,
      })),
  );

const pinned = z
  .strictObject({
    resets: z.int().min(0).optional(),
    instructions: z.union([z.string(), z.array(z.string())]).default([]),
    tools: definitions('name', { kind: 'tool', template: false }),
    prompts: definitions('name', { kind: 'prompt', template: false }),
    resourceTemplates: definitions('uriTemplate', { kind: 'resource', template: true }),
    skills: definitions('uri', { kind: 'resource', template: false, skill: true }).default([]),
    resources: z.array(
      z.string().transform((uri) => ({
        capability: { kind: 'resource' as const, name: uri, template: false },
        definition: { uri },
      })),
    ),
  })
  .transform(({ resets, instructions, ...lists }): Pinned => ({
    resets,
    instructions: [instructions].flat().filter(Boolean),
    definitions: Object.values(lists).flat(),
  }));

/** The lock stores no digests of definitions, so what a reviewer reads is all that is enforced. */
const lockSchema = z
  .strictObject({ version: z.literal([1, LATEST_VERSION]), upstreams: z.record(z.string(), pinned) })
  .refine(({ version, upstreams }) => version >= versionOf(Object.values(upstreams)), {
    error: 'a name is pinned twice, or a skill is pinned, which needs version 2',
    when: ({ issues }) => issues.length === 0,
  });

/** The lowest version of the format that can hold these pins. */
export function versionOf(all: readonly Pinned[]): number {
  const needsLatest = ({ instructions, definitions: held }: Pinned) => {
    const pins = held.filter(({ capability }) => capability.kind !== 'resource' || capability.template);
    return (
      instructions.length > 1 ||
      held.some(({ capability }) => capability.skill) ||
      latestVariants(pins).length < pins.length
    );
  };
  return all.some(needsLatest) ? LATEST_VERSION : 1;
}

/** One definition for each name: the variant that was pinned last. */
export function latestVariants(all: Pinned['definitions']): Pinned['definitions'] {
  const identity = ({ kind, template, name }: Capability) => `${kind} ${!!template} ${name}`;
  return [...new Map(all.map((each) => [identity(each.capability), each])).values()];
}

export const lockFileIn = (folder: string) => join(folder, LOCK_NAME);

/** A missing file pins nothing. Any other problem is a fault, so that damage never unpins an upstream. */
export function readLock(file: string): { lock: Lock; faults: LocatedProblem[] } {
  const fault = (
    message: string,
    fix = 'Restore it from version control, or delete it and run "gatehouse pin".',
  ) => ({ lock: new Map(), faults: [{ path: [], file, line: 0, column: 0, message, fix }] });

  let text: string;
  let value: unknown;
  try {
    text = readText(file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return { lock: new Map(), faults: [] };
    return fault(`cannot read the lock file: ${whyUnreadable(error)}`);
  }
  if (/^<{7} /m.test(text)) return fault('the lock file holds an unresolved merge conflict');
  try {
    value = JSON.parse(text);
  } catch (error) {
    return fault(`the lock file is not JSON: ${describeError(error)}`);
  }
  if (isObject(value) && typeof value.version === 'number' && value.version > LATEST_VERSION) {
    const message = `the lock file has version ${value.version}, and this Gatehouse reads up to version ${LATEST_VERSION}`;
    return fault(message, 'Upgrade Gatehouse.');
  }
  const { data, error } = lockSchema.safeParse(value);
  if (data) return { lock: new Map(Object.entries(data.upstreams)), faults: [] };
  const [issue] = error.issues;
  return fault(`the lock file is damaged at ${issue?.path.join('.') || 'its top'}: ${issue?.message}`);
}

/** Finds an upstream that was renamed in the config alone, which would silently lose its pins. */
export function checkLockNames(lock: Lock, upstreams: readonly string[]): Problem[] {
  const stray = [...lock.keys()].find((name) => !upstreams.includes(name));
  if (stray === undefined) return [];
  return upstreams
    .filter((name) => !lock.has(name))
    .map((name) => ({
      path: ['upstreams', name],
      atKey: true,
      message: `${name} is not pinned, while ${LOCK_NAME} pins "${stray}", which is not in this file`,
      fix: `If it was renamed, rename it in ${LOCK_NAME} too. Otherwise run "gatehouse pin".`,
    }));
}
