import { isObject } from './json.ts';
import type { Json, JsonObject } from './json.ts';

/**
 * The values that a claim's name can stand for. Each dot may lead into an object or be part of a key, as in
 * `kubernetes.io.namespace`. One path leads to each object, so none is visited twice, however many dots there are.
 */
export function readingsOfClaim(claims: JsonObject, name: string): Json[] {
  const own = (key: string) => (Object.hasOwn(claims, key) ? claims[key] : undefined);
  const whole = own(name);
  const readings: Json[] = whole === undefined || whole === null ? [] : [whole];
  for (let dot = name.indexOf('.'); dot !== -1; dot = name.indexOf('.', dot + 1)) {
    const inner = own(name.slice(0, dot));
    if (isObject(inner)) readings.push(...readingsOfClaim(inner, name.slice(dot + 1)));
  }
  return readings;
}
