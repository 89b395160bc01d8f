import { InexactNumber, isObject, type Json, type JsonObject } from '../../core/json.ts';
import { EvaluationError, respelt, type Evaluation } from './evaluation.ts';

/** The JSON types, and `type` for what `type(x)` gives. */
export type ValueType = 'null' | 'boolean' | 'number' | 'string' | 'list' | 'map' | 'type';

export function kindOf(value: Json): ValueType {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'number') return 'number';
  if (typeof value === 'boolean') return 'boolean';
  if (value === null) return 'null';
  if (value instanceof InexactNumber) throw inexact();
  return Array.isArray(value) ? 'list' : 'map';
}

export function inexact(): EvaluationError {
  return new EvaluationError('a number cannot be held exactly');
}

export function mismatch(wanted: string, value: Json): EvaluationError {
  return new EvaluationError(`expected a ${wanted}, found a ${kindOf(value)}`);
}

export function present(value: Json | undefined): Json {
  if (value === undefined) throw new EvaluationError('the field is absent');
  if (value instanceof InexactNumber) throw inexact();
  return value;
}

export function asBoolean(value: Json): boolean {
  if (typeof value !== 'boolean') throw mismatch('boolean', value);
  return value;
}

export function asNumber(value: Json): number {
  if (typeof value !== 'number') throw mismatch('number', value);
  return value;
}

export function asString(value: Json): string {
  if (typeof value !== 'string') throw mismatch('string', value);
  return value;
}

export function asMap(value: Json): JsonObject {
  if (!isObject(value)) throw mismatch('map', value);
  return value;
}

/** Deep equality that never stops at the first difference, so that a mismatch of types is found wherever it stands. */
export function equal(run: Evaluation, left: Json, right: Json): boolean {
  const kind = kindOf(left);
  if (kind !== kindOf(right)) throw new EvaluationError(`a ${kind} is compared with a ${kindOf(right)}`);
  if (typeof left === 'string' && typeof right === 'string') return equalStrings(run, left, right);
  run.spend(1);
  if (Array.isArray(left) && Array.isArray(right)) return equalLists(run, left, right);
  if (isObject(left) && isObject(right)) return equalMaps(run, left, right);
  return left === right;
}

function equalStrings(run: Evaluation, left: string, right: string): boolean {
  run.scan(Math.min(left.length, right.length));
  if (left === right) return true;
  if ((run.isKey(left) || run.isKey(right)) && run.fold(left) === run.fold(right)) throw respelt();
  return false;
}

function equalLists(run: Evaluation, left: Json[], right: Json[]): boolean {
  let same = left.length === right.length;
  for (let index = 0; index < left.length && index < right.length; index++) {
    if (!equal(run, present(left[index]), present(right[index]))) same = false;
  }
  return same;
}

function equalMaps(run: Evaluation, left: JsonObject, right: JsonObject): boolean {
  const keys = run.keys(left);
  let same = keys.length === run.keys(right).length;
  for (const key of keys) {
    const other = run.lookUp(right, key);
    if (other === undefined || !equal(run, present(left[key]), other)) same = false;
  }
  return same;
}

export function isIn(run: Evaluation, item: Json, collection: Json): boolean {
  if (isObject(collection)) return run.lookUp(collection, asString(item)) !== undefined;
  if (!Array.isArray(collection)) throw mismatch('list or map', collection);
  let found = false;
  for (const element of collection) if (equal(run, item, element)) found = true;
  return found;
}

export function elementAt(run: Evaluation, collection: Json, key: Json): Json {
  if (Array.isArray(collection)) return present(collection[asNumber(key)]);
  return present(run.lookUp(asMap(collection), asString(key)));
}
