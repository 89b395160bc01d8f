import type { ASTNode, Environment, ParseError } from '@marcbachmann/cel-js';
import { lazyModule } from '../../core/lazy-module.ts';
import { compile } from './compile.ts';
import { EvaluationError, Evaluation, type Facts } from './evaluation.ts';
import { placed, CompileError, type ConditionTraits, type Term } from './term.ts';
import { asBoolean } from './values.ts';

export type { Facts };

export interface Condition {
  readonly source: string;
  /** The top-level arguments that the condition reads by name. */
  readonly argumentsRead: readonly string[];
  /** The arguments that it tests with `pathWithin`, `emailsWithin` or `urlWithin`, each with that function. */
  readonly bounded: ReadonlyMap<string, string>;
  /** Whether the condition uses `args` as a whole or by a computed key. */
  readonly readsAllArguments: boolean;
  readonly readsMarks: boolean;
  /** The string literals that the condition tests against `marks`. */
  readonly marksNamed: readonly string[];
  /** Tests that have a safer form, one sentence or two each. */
  readonly advice: readonly string[];
  /** Gives the result, and never throws. An error quotes the condition, never an argument's value. */
  evaluate(facts: Facts): boolean | { readonly error: string };
}

const MAX_SOURCE = 16_384;

// Only the library's parser is used. Its evaluator has no budget, backtracks in `matches`, and takes
// values of different types as unequal.
const cel = lazyModule<typeof import('@marcbachmann/cel-js')>('@marcbachmann/cel-js');
let parser: Environment | undefined;

export function compileCondition(
  source: string,
): Condition | { readonly problem: string; readonly fix?: string } {
  const found: ConditionTraits = {
    argumentsRead: new Set(),
    bounded: new Map(),
    marksNamed: new Set(),
    advice: new Set(),
    readsAllArguments: false,
    readsMarks: false,
  };
  let value: Term['value'];
  try {
    const tree = parse(source);
    const term = compile(tree, { found, variables: new Map() });
    if (term.kind && term.kind !== 'boolean') {
      const message = `the condition gives a ${term.kind}, not true or false`;
      throw new CompileError(message, 'Compare it with something.');
    }
    value = placed(tree, (run) => asBoolean(term.value(run)));
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    return error.fix ? { problem: error.message, fix: error.fix } : { problem: error.message };
  }
  return {
    source,
    ...found,
    argumentsRead: [...found.argumentsRead],
    marksNamed: [...found.marksNamed],
    advice: [...found.advice],
    evaluate(facts) {
      try {
        return value(new Evaluation(facts)) === true;
      } catch (error) {
        if (!(error instanceof EvaluationError)) return { error: 'the check failed' };
        return { error: `in \`${error.place}\`, ${error.message}` };
      }
    },
  };
}

function parse(source: string): ASTNode {
  if (source.trim() === '')
    throw new CompileError('the condition is empty', "In YAML, quote one that starts with '!'.");
  if (source.length > MAX_SOURCE)
    throw new CompileError(`the condition is longer than ${MAX_SOURCE} characters`);
  const { Environment, ParseError } = cel();
  parser ??= new Environment({ limits: { maxDepth: 32, maxAstNodes: 1000 } });
  try {
    return parser.parse(source).ast;
  } catch (error) {
    // The parser's depth limit does not count a run of unary operators.
    if (error instanceof RangeError) throw new CompileError('the condition is nested too deeply');
    if (!(error instanceof ParseError)) throw error;
    const at = error.range?.start ?? 0;
    const message = `syntax error at character ${at + 1}: ${error.summary}`;
    throw new CompileError(message, syntaxFix(source.slice(at), error));
  }
}

function syntaxFix(rest: string, error: ParseError): string | undefined {
  if (rest.startsWith('=')) return 'Compare with == or !=.';
  if (/^(?:[&|]|(?:and|or|not)\b)/i.test(rest)) return 'Write &&, || and !.';
  if (/^[“”‘’]/.test(rest)) return 'Use straight quotes.';
  if (error.code === 'invalid_escape_sequence') return 'Double the backslash, or use a raw string: r"\\d+".';
  return undefined;
}
