import type { ASTNode } from '@marcbachmann/cel-js';
import { foldKey } from '../../core/text/fold.ts';
import type { Json } from '../../core/json.ts';
import type { Evaluation } from './evaluation.ts';
import { call } from './functions.ts';
import { list, literal, map } from './literals.ts';
import { loop, MACROS, variableOf } from './macros.ts';
import { binary } from './operators.ts';
import {
  constant,
  expectKind,
  placed,
  CompileError,
  textOf,
  unknownName,
  type ConditionTraits,
  type Term,
} from './term.ts';
import { asBoolean, asMap, asNumber, asString, elementAt, present, type ValueType } from './values.ts';

export interface Scope {
  readonly found: ConditionTraits;
  /** The variables of the macros around a node, outermost first. */
  readonly variables: ReadonlyMap<string, Term>;
}

/** A field that may be absent: `has()` asks whether it is, and anything else requires it. */
type Field = Omit<Term, 'value'> & { readonly find: (run: Evaluation) => Json | undefined };

const VARIABLES = ['args', 'principal', 'marks'];
const PRINCIPAL_STRINGS = ['issuer', 'sub', 'email', 'domain', 'client'] as const;
const PRINCIPAL_LISTS = ['roles', 'permissions', 'scopes'] as const;
const TYPE_NAMES = new Map<string, ValueType>([
  ['string', 'string'],
  ['number', 'number'],
  ['bool', 'boolean'],
  ['list', 'list'],
  ['map', 'map'],
  ['null_type', 'null'],
]);
const ARGS: Term = { kind: 'map', origin: 'args', value: (run) => run.facts.args };

/** Checks a node of the syntax tree and turns it into a closure. Throws a `CompileError`. */
export function compile(node: ASTNode, scope: Scope): Term {
  const part = (child: ASTNode, ...kinds: ValueType[]) => {
    const term = compile(child, scope);
    if (kinds.length > 0) expectKind(node, term.kind, ...kinds);
    return term;
  };
  const parts = (children: ASTNode[]) => children.map((child) => part(child));
  const boolean = (value: Term['value']): Term => ({ kind: 'boolean', value: placed(node, value) });

  switch (node.op) {
    case 'value':
      return literal(node, node.args);
    case 'list':
      return list(node, parts(node.args));
    case 'map':
      return map(
        node,
        node.args.map(([key, item]) => [part(key), part(item)]),
      );
    case 'id':
      return variable(node, scope);
    case '.':
    case '.?':
      return required(node, field(node, node.args[0], node.args[1], scope));
    case '[]':
    case '[?]': {
      const key = part(node.args[1], 'string', 'number');
      if (typeof key.constant === 'string')
        return required(node, field(node, node.args[0], key.constant, scope));
      const from = part(node.args[0], 'list', 'map');
      if (from.kind) expectKind(node, key.kind, from.kind === 'list' ? 'number' : 'string');
      const value = placed(node, (run) => elementAt(run, from.value(run), key.value(run)));
      return { kind: from.element, origin: from.origin, value };
    }
    case 'call': {
      const [name, operands] = node.args;
      if (name !== 'has') return call(node, name, parts(operands), scope.found);
      const [operand] = operands;
      if (operand?.op !== '.' || operands.length > 1) {
        throw new CompileError('has() takes one field', 'Write has(args.name), or "name" in args.');
      }
      const { find } = field(operand, operand.args[0], operand.args[1], scope);
      return boolean((run) => find(run) !== undefined);
    }
    case 'rcall':
      return method(node, ...node.args, scope);
    case '!_': {
      const operand = part(node.args, 'boolean');
      return boolean((run) => !asBoolean(operand.value(run)));
    }
    case '-_': {
      const operand = part(node.args, 'number');
      if (typeof operand.constant === 'number') return constant(-operand.constant, 'number');
      return { kind: 'number', value: placed(node, (run) => -asNumber(operand.value(run))) };
    }
    // Unlike in CEL, the right side never makes up for an error on the left.
    case '&&':
    case '||': {
      const [left, right] = [part(node.args[0], 'boolean'), part(node.args[1], 'boolean')];
      const decisive = node.op === '||';
      return boolean((run) =>
        asBoolean(left.value(run)) === decisive ? decisive : asBoolean(right.value(run)),
      );
    }
    case '?:': {
      const [test, yes, no] = [part(node.args[0], 'boolean'), part(node.args[1]), part(node.args[2])];
      if (yes.kind) expectKind(node, no.kind, yes.kind);
      return {
        kind: yes.kind && no.kind,
        origin: yes.origin ?? no.origin,
        literals: [...(yes.literals ?? []), ...(no.literals ?? [])],
        value: placed(node, (run) => (asBoolean(test.value(run)) ? yes : no).value(run)),
      };
    }
    case 'in': {
      const item = part(node.args[0]);
      if (typeof item.constant !== 'string' || !isVariable(node.args[1], 'args')) {
        return binary(node, item, part(node.args[1]), scope.found);
      }
      const { find } = field(node, node.args[1], item.constant, scope);
      return boolean((run) => find(run) !== undefined);
    }
    case '==':
    case '!=':
    case '<':
    case '<=':
    case '>':
    case '>=':
    case '+':
    case '-':
    case '*':
    case '/':
    case '%':
      return binary(node, part(node.args[0]), part(node.args[1]), scope.found);
  }
}

function isVariable(node: ASTNode, name: string): boolean {
  return node.op === 'id' && node.args === name;
}

function variable(node: ASTNode & { op: 'id' }, { variables, found }: Scope): Term {
  const name = node.args;
  const local = variables.get(name);
  if (local) return local;
  if (name === 'args') {
    found.readsAllArguments = true;
    return ARGS;
  }
  if (name === 'marks') {
    found.readsMarks = true;
    const value = (run: Evaluation) => {
      run.spend(run.facts.marks.size);
      return [...run.facts.marks];
    };
    return { kind: 'list', element: 'string', origin: 'marks', value };
  }
  if (name === 'principal') {
    throw new CompileError('`principal` cannot be used as a whole', 'Name a field, as in principal.email.');
  }
  const type = TYPE_NAMES.get(name);
  if (type) return { kind: 'type', value: () => type };
  if (name === 'int' || name === 'double')
    throw new CompileError(`there is no type \`${name}\``, 'Write `number`.');
  const { message, fix } = unknownName('variable', name, [...VARIABLES, ...variables.keys()]);
  if (node.input[node.start - 1] === '-')
    throw new CompileError(message, 'Write a key with a hyphen as args["a-b"].');
  throw new CompileError(message, `${fix} An argument is written args.${name}, and a string "${name}".`);
}

function field(node: ASTNode, owner: ASTNode, name: string, scope: Scope): Field {
  if (isVariable(owner, 'principal')) return principalField(name);
  const isArgument = isVariable(owner, 'args');
  if (isArgument) scope.found.argumentsRead.add(name);
  const from = isArgument ? ARGS : compile(owner, scope);
  expectKind(node, from.kind, 'map');
  const folded = foldKey(name);
  const origin = isArgument ? (`args.${name}` as const) : from.origin;
  return { origin, find: (run) => run.lookUp(asMap(from.value(run)), name, folded) };
}

function principalField(name: string): Field {
  const text = PRINCIPAL_STRINGS.find((known) => known === name);
  if (text) return { kind: 'string', find: (run) => run.facts.principal[text] };
  const several = PRINCIPAL_LISTS.find((known) => known === name);
  if (!several) throw unknownName('principal field', name, [...PRINCIPAL_STRINGS, ...PRINCIPAL_LISTS]);
  const find = (run: Evaluation) => {
    run.spend(run.facts.principal[several].length);
    return [...run.facts.principal[several]];
  };
  return { kind: 'list', element: 'string', find };
}

function required(node: ASTNode, { find, ...known }: Field): Term {
  return { ...known, value: placed(node, (run) => present(find(run))) };
}

function method(node: ASTNode, name: string, receiver: ASTNode, operands: ASTNode[], scope: Scope): Term {
  const [first, second] = operands;
  if (isVariable(receiver, 'principal')) {
    if (name !== 'can' || !first || second) {
      const fix = 'Write principal.can("permission").';
      throw new CompileError(`\`${textOf(node)}\` is not a method of principal`, fix);
    }
    const permission = compile(first, scope);
    expectKind(node, permission.kind, 'string');
    const value = placed(node, (run) => {
      const wanted = asString(permission.value(run));
      run.scan(wanted.length);
      return run.facts.principal.can(wanted);
    });
    return { kind: 'boolean', value };
  }
  const macro = MACROS.get(name);
  if (!macro) {
    const terms = [receiver, ...operands].map((operand) => compile(operand, scope));
    return call(node, name, terms, scope.found);
  }
  if (first?.op !== 'id' || !second || operands.length > 2) {
    throw new CompileError(`${name}() takes a variable and an expression`, `Write list.${name}(x, ...).`);
  }
  if (VARIABLES.includes(first.args) || scope.variables.has(first.args)) {
    const fix = `Give the variable of ${name}() another name.`;
    throw new CompileError(`the name \`${first.args}\` is already in use`, fix);
  }
  const range = compile(receiver, scope);
  const slot = scope.variables.size;
  const variables = new Map(scope.variables).set(first.args, variableOf(range, slot));
  return loop(node, macro, range, slot, compile(second, { ...scope, variables }));
}
