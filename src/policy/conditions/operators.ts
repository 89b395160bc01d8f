import type { ASTNode, BinaryOperator } from '@marcbachmann/cel-js';
import type { Json } from '../../core/json.ts';
import { EvaluationError, type Evaluation } from './evaluation.ts';
import {
  expectKind,
  isFromArguments,
  placed,
  CompileError,
  textOf,
  type ConditionTraits,
  type Term,
} from './term.ts';
import { asNumber, asString, equal, inexact, isIn, mismatch, type ValueType } from './values.ts';

type OperatorFunction = (run: Evaluation, left: Json, right: Json) => Json;

const OPERATIONS: Record<BinaryOperator, OperatorFunction> = {
  '==': equal,
  '!=': (run, left, right) => !equal(run, left, right),
  in: isIn,
  '<': (run, left, right) => order(run, left, right) < 0,
  '<=': (run, left, right) => order(run, left, right) <= 0,
  '>': (run, left, right) => order(run, left, right) > 0,
  '>=': (run, left, right) => order(run, left, right) >= 0,
  '+': add,
  '-': (_, left, right) => exact(asNumber(left) - asNumber(right)),
  '*': (_, left, right) => exact(asNumber(left) * asNumber(right)),
  '/': (_, left, right) => exact(asNumber(left) / divisor(right)),
  '%': (_, left, right) => exact(exact(asNumber(left)) % divisor(right)),
};

export function binary(
  node: ASTNode & { op: BinaryOperator },
  left: Term,
  right: Term,
  found: ConditionTraits,
): Term {
  const operation = OPERATIONS[node.op];
  const kind = resultKind(node, left, right);
  const value = placed(node, (run) => operation(run, left.value(run), right.value(run)));
  if (kind !== 'boolean') return { kind, origin: left.origin ?? right.origin, value };
  for (const [one, other] of [
    [left, right],
    [right, left],
  ] as const) {
    if (one.origin === 'marks') for (const mark of other.literals ?? []) found.marksNamed.add(mark);
    if (one.kind === 'null' && isFromArguments(other)) {
      found.advice.add(
        `\`${textOf(node)}\` is an error for every value but null. Use has(x), or type(x) == null_type.`,
      );
    }
  }
  return { kind, value };
}

function resultKind(node: ASTNode & { op: BinaryOperator }, left: Term, right: Term): ValueType | undefined {
  if (node.op === 'in') {
    expectKind(node, right.kind, 'list', 'map');
    sharedKind(node, [left.kind, right.kind === 'map' ? 'string' : right.element]);
    return 'boolean';
  }
  const kind = sharedKind(node, [left.kind, right.kind]);
  if (node.op === '==' || node.op === '!=') return 'boolean';
  if (node.op === '+') {
    expectKind(node, kind, 'number', 'string', 'list');
    return kind;
  }
  const orders = node.op.startsWith('<') || node.op.startsWith('>');
  if (orders) expectKind(node, kind, 'number', 'string');
  else expectKind(node, kind, 'number');
  return orders ? 'boolean' : 'number';
}

export function sharedKind(node: ASTNode, kinds: (ValueType | undefined)[]): ValueType | undefined {
  const [first, second] = new Set(kinds.filter((kind) => kind !== undefined));
  if (second) throw new CompileError(`\`${textOf(node)}\` mixes a ${first} and a ${second}`);
  return first;
}

function order(run: Evaluation, left: Json, right: Json): number {
  if (typeof left !== 'string') return asNumber(left) - asNumber(right);
  const other = asString(right);
  run.scan(left.length + other.length);
  return Number(left > other) - Number(left < other);
}

function add(run: Evaluation, left: Json, right: Json): Json {
  if (typeof left === 'string') {
    const tail = asString(right);
    run.scan(left.length + tail.length);
    return left + tail;
  }
  if (!Array.isArray(left)) return exact(asNumber(left) + asNumber(right));
  if (!Array.isArray(right)) throw mismatch('list', right);
  run.spend(left.length + right.length);
  return left.concat(right);
}

function divisor(value: Json): number {
  if (value === 0) throw new EvaluationError('division by zero');
  return asNumber(value);
}

export function exact(result: number): number {
  if (Math.abs(result) > Number.MAX_SAFE_INTEGER) throw inexact();
  return result;
}
