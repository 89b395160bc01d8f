import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { didYouMean } from '../../core/problem.ts';
import type { Path, Problem } from '../../core/problem.ts';
import type { Guard } from '../compile/guard.ts';
import type { Requirement, Undeclared } from '../compile/capability-table.ts';

/** Something that a server offers, and what the policy requires for it. */
export interface Offer {
  readonly capability: Capability;
  readonly definition: JsonObject;
  readonly requirement: Requirement | Undeclared;
}

const SHOWN = 10;
export const some = (names: readonly string[]) =>
  (names.length > SHOWN ? [...names.slice(0, SHOWN), '…'] : names).join(', ');
const objectsIn = (value: Json | undefined) => (Array.isArray(value) ? value.filter(isObject) : []);

/** A schema, and those that it is put together from. */
function partsOf(schema: Json | undefined): JsonObject[] {
  if (!isObject(schema)) return [];
  const branches = [schema.allOf, schema.anyOf, schema.oneOf].flatMap(objectsIn);
  return [schema, ...[...branches, schema.then, schema.else].flatMap(partsOf)];
}

export function argumentsOf({ capability, definition }: Offer): string[] {
  if (capability.kind === 'prompt')
    return objectsIn(definition.arguments)
      .map(({ name }) => name)
      .filter((name) => typeof name === 'string');
  return partsOf(definition.inputSchema).flatMap(({ properties }) =>
    isObject(properties) ? Object.keys(properties) : [],
  );
}

/** Whether the schema says that there are arguments beyond those that it names. */
function takesOthers({ definition }: Offer): boolean {
  return partsOf(definition.inputSchema).some(
    (part) => part.$ref ?? part.patternProperties ?? part.additionalProperties,
  );
}

/** The arguments that a setting names and that none of its tools takes. A list holds the readings of one name. */
export function* unknownArguments(
  named: readonly (string | readonly string[])[],
  offers: readonly Offer[],
  path: Path,
): Iterable<Problem> {
  const [first] = offers;
  if (!first || named.length === 0) return;
  const known = new Set(offers.flatMap(argumentsOf));
  for (const readings of named.map((each) => [each].flat())) {
    if (readings.some((name) => known.has(name))) continue;
    const [name = ''] = readings;
    const subject =
      offers.length === 1
        ? `${capabilityLabel(first.capability)} has no`
        : `no ${first.capability.kind} here has an`;
    yield {
      path,
      message: `${subject} argument "${name}"`,
      fix:
        didYouMean(name, known) ?? (known.size > 0 ? `The arguments are: ${some([...known])}.` : undefined),
      warning: offers.some(takesOthers),
      exposes: true,
    };
  }
}

/** The arguments that stay free where a `when` limits others, such as a `bcc` beside a `to`. */
export function* ignoredArguments(offers: readonly Offer[], guards: readonly Guard[]): Iterable<Problem> {
  const guarded = guards.flatMap(({ conditions }) => (conditions.length > 0 ? [conditions] : []));
  for (const offer of offers) {
    if (typeof offer.requirement === 'string') continue;
    const { entries, forms } = offer.requirement;
    const own = entries.flatMap(({ when, path }) => (when ? [{ when, path: [...path, 'when'] }] : []));
    // An entry's conditions hold for all callers, and a guard's only for its own.
    for (const more of [[], ...guarded]) {
      const added = more.filter(({ tools }) => tools.has(forms[0] ?? ''));
      const at = (more.length > 0 ? added : own).find(({ when }) => when.argumentsRead.length > 0)?.path;
      const conditions = [...own, ...added].map(({ when }) => when);
      if (!at || conditions.some((when) => when.readsAllArguments)) continue;
      const ignored = [...new Set(argumentsOf(offer))].filter(
        (name) =>
          !conditions.some((when) => when.argumentsRead.includes(name)) &&
          entries.every(({ allowArgs }) => allowArgs?.includes(name) ?? true),
      );
      const message = `this ignores other arguments of ${capabilityLabel(offer.capability)}: ${some(ignored)}`;
      if (ignored.length > 0) yield { path: at, message };
    }
  }
}
