import type { ASTNode } from '@marcbachmann/cel-js';
import { foldKey } from '../../core/text/fold.ts';
import type { Json } from '../../core/json.ts';
import { EvaluationError, type Evaluation } from './evaluation.ts';
import type { ValueType } from './values.ts';

/** A compiled part of a condition: what is known of it at load, and how to evaluate it. */
export interface Term {
  /** The type of the value, unless only the caller's arguments decide it. */
  readonly kind?: ValueType | undefined;
  /** The kind of a list's elements. */
  readonly element?: ValueType | undefined;
  readonly constant?: Json | undefined;
  /** The variable, or the argument, that the value is drawn from. */
  readonly origin?: 'args' | `args.${string}` | 'marks' | undefined;
  /** String literals that the value may be or hold. */
  readonly literals?: readonly string[] | undefined;
  readonly value: (run: Evaluation) => Json;
}

/** What compiling finds out about a whole condition. */
export interface ConditionTraits {
  readonly argumentsRead: Set<string>;
  readonly bounded: Map<string, string>;
  readonly marksNamed: Set<string>;
  readonly advice: Set<string>;
  readsAllArguments: boolean;
  readsMarks: boolean;
}

/** A mistake in a condition, found at load. */
export class CompileError extends Error {
  readonly fix: string | undefined;

  constructor(message: string, fix?: string) {
    super(message);
    this.fix = fix;
  }
}

export function textOf(node: ASTNode): string {
  let text = node.input.slice(node.start, node.end).replaceAll(/\s+/g, ' ');
  // A node's range leaves out the parentheses around its first and last operands.
  let open = 0;
  for (const [token] of text.matchAll(/"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[()]/g)) {
    if (token === '(') open++;
    else if (token === ')' && open > 0) open--;
    else if (token === ')') text = `(${text}`;
  }
  return text + ')'.repeat(open);
}

export function constant(value: Json, kind: ValueType): Term {
  return { kind, constant: value, literals: typeof value === 'string' ? [value] : [], value: () => value };
}

export const isFromArguments = (term: Term | undefined) => term?.origin?.startsWith('args') === true;

export function expectKind(node: ASTNode, kind: ValueType | undefined, ...wanted: ValueType[]): void {
  if (kind && !wanted.includes(kind)) {
    throw new CompileError(`\`${textOf(node)}\` needs a ${wanted.join(' or ')} where it has a ${kind}`);
  }
}

/** Wraps an operation so that it costs a step, and its errors name the part of the condition that they arose in. */
export function placed(node: ASTNode, value: Term['value']): Term['value'] {
  return (run) => {
    try {
      run.spend(1);
      return value(run);
    } catch (error) {
      if (error instanceof EvaluationError) error.place ??= textOf(node);
      throw error;
    }
  };
}

export function unknownName(what: string, name: string, known: readonly string[]): CompileError {
  const letters = (text: string) => foldKey(text).split('').sort().join('');
  const oneShort = (long: string, short: string) =>
    long.length === short.length + 1 &&
    long.split('').some((_, index) => long.slice(0, index) + long.slice(index + 1) === short);
  const typed = letters(name);
  const likely =
    known.find((candidate) => letters(candidate) === typed) ??
    known.find((candidate) => oneShort(letters(candidate), typed) || oneShort(typed, letters(candidate)));
  return new CompileError(
    `there is no ${what} \`${name}\``,
    likely ? `Did you mean \`${likely}\`?` : `Use one of: ${known.join(', ')}.`,
  );
}
