import type { ASTNode } from '@marcbachmann/cel-js';
import { foldKey } from '../../core/text/fold.ts';
import { sharedKind } from './operators.ts';
import { constant, placed, CompileError, textOf, type Term } from './term.ts';
import { kindOf } from './values.ts';

export function literal(node: ASTNode, parsed: unknown): Term {
  const value = typeof parsed === 'bigint' ? Number(parsed) : parsed;
  if (typeof value === 'number' && value > Number.MAX_SAFE_INTEGER) {
    throw new CompileError(`the number ${textOf(node)} cannot be held exactly`);
  }
  if (value === null || typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean')
    return constant(value, kindOf(value));
  throw new CompileError(`\`${textOf(node)}\` is not a JSON value`, 'Write a plain string or number.');
}

export function list(node: ASTNode, items: Term[]): Term {
  const kinds = items.map((item) => item.kind);
  const shared = sharedKind(node, kinds);
  const known = {
    element: kinds.every(Boolean) ? shared : undefined,
    origin: items.find((item) => item.origin)?.origin,
    literals: items.flatMap((item) => item.literals ?? []),
  };
  const constants = items.map((item) => item.constant).filter((value) => value !== undefined);
  if (constants.length === items.length) return { ...constant(constants, 'list'), ...known };
  const value = placed(node, (run) => {
    run.spend(items.length);
    return items.map((item) => item.value(run));
  });
  return { kind: 'list', ...known, value };
}

export function map(node: ASTNode, entries: [key: Term, item: Term][]): Term {
  const members = entries.map(([key, item]) => {
    if (typeof key.constant === 'string') return [key.constant, item] as const;
    throw new CompileError(`the keys of \`${textOf(node)}\` must be string literals`);
  });
  if (new Set(members.map(([key]) => foldKey(key))).size < members.length) {
    throw new CompileError(`\`${textOf(node)}\` has two keys that are the same but for case or punctuation`);
  }
  const value = placed(node, (run) => {
    run.spend(members.length * 8);
    return Object.fromEntries(members.map(([key, item]) => [key, item.value(run)]));
  });
  return { kind: 'map', value };
}
