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
export const LOCK_VERSION = 1;

/** What one upstream offered when it was pinned. It has the shape of a live listing. */
export interface Pinned {
  readonly instructions: string | undefined;
  /** Tools, prompts and templates are whole. A plain resource is only `{ uri }`: it is noted, not pinned. */
  readonly definitions: readonly { readonly capability: Capability; readonly definition: JsonObject }[];
  /** How often `pin --reset` was run. When it rises, gateways forget the drift that they have seen. */
  readonly resets?: number | undefined;
}

/** The pins of each upstream. The map is empty where there is no lock file. */
export type Lock = ReadonlyMap<string, Pinned>;

/** One list of the lock. Its definitions are not copied, since a copy could lose a member such as `__proto__`. */
const definitions = (nameMember: string, kind: Capability['kind'], template: boolean) =>
  z
    .array(
      z
        .custom<JsonObject>(
          (value) => isObject(value) && typeof value[nameMember] === 'string',
          `expected a definition with a ${nameMember}`,
        )
        .transform((definition) => ({
          capability: { kind, name: definition[nameMember] as string, template },
          definition,
        })),
    )
    .refine(
      (all) => new Set(all.map(({ capability }) => capability.name)).size === all.length,
      'a name is pinned twice',
    );

const pinned = z
  .strictObject({
    resets: z.int().min(0).optional(),
    instructions: z.string().optional(),
    tools: definitions('name', 'tool', false),
    prompts: definitions('name', 'prompt', false),
    resourceTemplates: definitions('uriTemplate', 'resource', true),
    resources: z.array(
      z.string().transform((uri) => ({
        capability: { kind: 'resource' as const, name: uri, template: false },
        definition: { uri },
      })),
    ),
  })
  .transform(({ resets, instructions, ...lists }): Pinned => ({
    resets,
    instructions,
    definitions: Object.values(lists).flat(),
  }));

/** The lock stores no digests, so what a reviewer reads is all that is enforced. */
const lockSchema = z.strictObject({
  version: z.literal(LOCK_VERSION),
  upstreams: z.record(z.string(), pinned),
});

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
  if (isObject(value) && typeof value.version === 'number' && value.version > LOCK_VERSION) {
    const message = `the lock file has version ${value.version}, and this Gatehouse reads version ${LOCK_VERSION}`;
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
