import type { ASTNode } from '@marcbachmann/cel-js';
import { lazyModule } from '../../core/lazy-module.ts';
import { isObject, type Json } from '../../core/json.ts';
import { EvaluationError, isAscii, respelt, type Evaluation } from './evaluation.ts';
import { MACROS } from './macros.ts';
import { exact } from './operators.ts';
import {
  expectKind,
  isFromArguments,
  placed,
  CompileError,
  textOf,
  unknownName,
  type ConditionTraits,
  type Term,
} from './term.ts';
import { asString, kindOf, mismatch, type ValueType } from './values.ts';
import { emailsWithin, pathWithin, readBase, readDomains, readDirectory, urlWithin } from './within.ts';

const re2 = lazyModule<typeof import('re2js')>('re2js');

interface FunctionDefinition {
  /** How the function is called. The name comes first for a function, and after a dot for a method. */
  readonly usage: string;
  /** The kinds that each operand may have, a method's receiver first. Empty means any. */
  readonly takes: readonly ValueType[][];
  readonly gives: ValueType;
  readonly build: (...operands: Term[]) => Term['value'];
}

const STRINGS: ValueType[] = ['string', 'list'];
const MAX_PROGRAM = 2000;

const FUNCTIONS = new Map<string, FunctionDefinition>(
  Object.entries({
    size: unary('size(x)', ['string', 'list', 'map'], 'number', size),
    type: unary('type(x)', [], 'type', (_, value) => kindOf(value)),
    int: unary('int(x)', ['string', 'number'], 'number', int),
    lowerAscii: recase('text.lowerAscii()', /[A-Z]+/g, (letters) => letters.toLowerCase()),
    upperAscii: recase('text.upperAscii()', /[a-z]+/g, (letters) => letters.toUpperCase()),
    startsWith: search('text.startsWith(prefix)', (text, part) => text.startsWith(part)),
    endsWith: search('text.endsWith(suffix)', (text, part) => text.endsWith(part)),
    contains: search('text.contains(part)', (text, part) => text.includes(part)),
    matches: {
      usage: 'text.matches("pattern")',
      takes: [['string'], ['string']],
      gives: 'boolean',
      build: matches,
    },
    pathWithin: within('pathWithin(path, dir)', ['string'], asString, readDirectory, pathWithin),
    emailsWithin: within('emailsWithin(addresses, domains)', STRINGS, asStrings, readDomains, emailsWithin),
    urlWithin: within('urlWithin(url, base)', ['string'], asString, readBase, urlWithin),
  }),
);

export function call(node: ASTNode, name: string, operands: Term[], found: ConditionTraits): Term {
  const definition = FUNCTIONS.get(name);
  if (!definition) throw unknownName('function', name, [...FUNCTIONS.keys(), 'has', ...MACROS.keys()]);
  const { usage, takes, gives, build } = definition;
  if (operands.length !== takes.length) {
    throw new CompileError(`\`${textOf(node)}\` has the wrong number of arguments`, `Write ${usage}.`);
  }
  for (const [index, kinds] of takes.entries()) {
    if (kinds.length > 0) expectKind(node, operands[index]?.kind, ...kinds);
  }
  const [, argument] = /^args\.(.*)/s.exec(operands[0]?.origin ?? '') ?? [];
  if (argument && name.endsWith('Within')) found.bounded.set(argument, name);
  if (['startsWith', 'endsWith', 'contains'].includes(name) && isFromArguments(operands[0])) {
    const safe = safeForm(textOf(node), operands[1]?.literals?.join() ?? '');
    if (safe) found.advice.add(`\`${textOf(node)}\` ${safe}`);
  }
  try {
    const origin = gives === 'string' ? operands[0]?.origin : undefined;
    return { kind: gives, origin, value: placed(node, build(...operands)) };
  } catch (error) {
    if (!(error instanceof EvaluationError || error instanceof re2().RE2JSException)) throw error;
    throw new CompileError(`in \`${textOf(node)}\`, ${error.message}`);
  }
}

function safeForm(test: string, literal: string): string | undefined {
  if (/^https?:/i.test(literal) || /ur[li]|link|href/i.test(test.replace(literal, ''))) {
    return 'can be met by a URL that leads elsewhere. Use urlWithin(url, base).';
  }
  if (/@|mail|recipient|\.(?:to|b?cc)\b/i.test(test)) {
    return 'can be met by a string of several addresses. Use emailsWithin(addresses, domains).';
  }
  if (/\/|\.\.|path|dir|file|folder/i.test(test)) {
    return 'can be met by a path that leads elsewhere. Use pathWithin(path, dir).';
  }
  return undefined;
}

function unary(
  usage: string,
  kinds: ValueType[],
  gives: ValueType,
  apply: (run: Evaluation, value: Json) => Json,
): FunctionDefinition {
  return { usage, takes: [kinds], gives, build: (operand) => (run) => apply(run, operand.value(run)) };
}

function size(run: Evaluation, value: Json): number {
  if (Array.isArray(value)) return value.length;
  if (isObject(value)) return run.keys(value).length;
  if (typeof value !== 'string') throw mismatch('string, list or map', value);
  run.scan(value.length);
  let codePoints = value.length;
  for (let index = value.search(/[\ud800-\udbff]/); index >= 0 && index < value.length; index++) {
    if ((value.codePointAt(index) ?? 0) > 0xffff) codePoints--;
  }
  return codePoints;
}

function int(_: Evaluation, value: Json): number {
  if (typeof value === 'number') return exact(Math.trunc(value));
  if (!/^(?:0|-?[1-9]\d{0,15})$/.test(asString(value)))
    throw new EvaluationError('the string is not a plain integer');
  return exact(Number(value));
}

function recase(usage: string, letters: RegExp, change: (letters: string) => string): FunctionDefinition {
  return unary(usage, ['string'], 'string', (run, value) => {
    const text = asString(value);
    const ascii = isAscii(text);
    run.scan(text.length * (ascii ? 1 : 32));
    return ascii ? change(text) : text.replaceAll(letters, change);
  });
}

function search(usage: string, test: (text: string, part: string) => boolean): FunctionDefinition {
  const build = (subject: Term, sought: Term) => (run: Evaluation) => {
    const text = asString(subject.value(run));
    const part = asString(sought.value(run));
    // A search for a long, repetitive part can start over at every character of the text.
    run.scan(usage.includes('contains') ? text.length * (1 + (part.length >> 4)) : part.length);
    if (test(text, part)) return true;
    if (run.isKey(text) && test(run.fold(text), run.fold(part) || part)) throw respelt();
    return false;
  };
  return { usage, takes: [['string'], ['string']], gives: 'boolean', build };
}

function matches(subject: Term, pattern: Term): Term['value'] {
  if (typeof pattern.constant !== 'string') throw new EvaluationError('the pattern must be a string literal');
  const expression = re2().RE2JS.compile(pattern.constant);
  const instructions = expression.programSize();
  if (instructions > MAX_PROGRAM) throw new EvaluationError('the pattern is too large');
  const test = (run: Evaluation, text: string) => {
    run.spend((text.length + 1) * instructions);
    return expression.test(text);
  };
  return (run) => {
    const text = asString(subject.value(run));
    if (test(run, text)) return true;
    if (run.isKey(text) && test(run, run.fold(text))) throw respelt();
    return false;
  };
}

function asStrings(value: Json): string[] {
  return Array.isArray(value) ? value.map(asString) : [asString(value)];
}

/** Defines a `…Within` function. A literal bound is read once, at load, so that a mistake in it is found there. */
function within<Text extends string | string[], Bound>(
  usage: string,
  kinds: ValueType[],
  accept: (value: Json) => Text,
  read: (text: Text) => Bound,
  test: (text: Text, bound: Bound) => boolean,
): FunctionDefinition {
  const charged = (run: Evaluation, term: Term): Text => {
    const text = accept(term.value(run));
    for (const one of asStrings(text)) {
      run.spend(32);
      run.chargeFolding(one);
    }
    return text;
  };
  const build = (subject: Term, limit: Term) => {
    const bound = limit.constant === undefined ? undefined : read(accept(limit.constant));
    if (bound && subject.constant !== undefined) test(accept(subject.constant), bound);
    return (run: Evaluation) => test(charged(run, subject), bound ?? read(charged(run, limit)));
  };
  return { usage, takes: [kinds, kinds], gives: 'boolean', build };
}
