import type { ASTNode } from '@marcbachmann/cel-js';
import { isObject, type Json } from '../../core/json.ts';
import { expectKind, placed, type Term } from './term.ts';
import { asBoolean, mismatch, present, type ValueType } from './values.ts';

interface Macro {
  readonly gives: ValueType;
  readonly over: (items: Json[], body: (item: Json) => Json) => Json;
}

const kept = (items: Json[], body: (item: Json) => Json) => items.filter((item) => asBoolean(body(item)));

export const MACROS = new Map<string, Macro>([
  ['all', { gives: 'boolean', over: (items, body) => items.every((item) => asBoolean(body(item))) }],
  ['exists', { gives: 'boolean', over: (items, body) => items.some((item) => asBoolean(body(item))) }],
  ['exists_one', { gives: 'boolean', over: (items, body) => kept(items, body).length === 1 }],
  ['filter', { gives: 'list', over: kept }],
  ['map', { gives: 'list', over: (items, body) => items.map(body) }],
]);

/** The variable of a macro over `range`, kept in the evaluation's variables at `slot`. */
export function variableOf(range: Term, slot: number): Term {
  return {
    kind: range.kind === 'map' ? 'string' : range.element,
    origin: range.origin,
    literals: range.literals,
    value: (run) => present(run.variables[slot]),
  };
}

export function loop(node: ASTNode, macro: Macro, range: Term, slot: number, body: Term): Term {
  const maps = macro === MACROS.get('map');
  expectKind(node, range.kind, 'list', 'map');
  if (!maps) expectKind(node, body.kind, 'boolean');
  const value = placed(node, (run) => {
    const collection = range.value(run);
    const items = isObject(collection) ? run.takeKeys(collection) : collection;
    if (!Array.isArray(items)) throw mismatch('list or map', items);
    // Mapping sets aside room for every item before it visits one.
    if (maps) run.spend(items.length);
    return macro.over(items, (item) => {
      run.spend(1);
      run.variables[slot] = item;
      return body.value(run);
    });
  });
  if (macro.gives === 'boolean') return { kind: 'boolean', value };
  const { kind, origin } = maps ? body : variableOf(range, slot);
  return { kind: 'list', element: kind, origin, value };
}
