import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { foldKey } from '../../src/core/text/fold.ts';
import { InexactNumber } from '../../src/core/json.ts';
import { createPrincipal } from '../../src/core/principal.ts';
import { compileCondition } from '../../src/policy/conditions/condition.ts';

const SEEDED = { seed: 7, numRuns: 500 };
const BIG = new InexactNumber('9007199254740993');
const principal = createPrincipal({
  issuer: 'https://auth.acme.com',
  sub: 'alice',
  domain: 'acme.com',
  roles: ['editor'],
  permissions: ['cases:read'],
  scopes: [],
});

function evaluate(source, args = {}, marks = []) {
  const condition = compileCondition(source);
  if ('problem' in condition) throw new Error(condition.problem);
  return condition.evaluate({ args, principal, marks: new Set(marks) });
}

const errorWith = (text) => ({ error: expect.stringContaining(text) });

describe('answers', () => {
  test.each([
    ['args.tenant == principal.domain', { tenant: 'acme.com' }, true],
    ['args.tenant == principal.domain', { tenant: 'other.test' }, false],
    ['has(args.force) && args.force', {}, false],
    ['has(args.force) && args.force', { force: true }, true],
    ['args.status != "closed"', { status: 'closed' }, false],
    ['has(args.a) && args.a == null', { a: null }, true],
    ['has(args.a)', { a: BIG }, true],
    ['has(principal.email)', {}, false],
    ['has(args.l[0].a)', { l: [{ a: 1 }] }, true],
    ['principal.can("cases:read") && !principal.can("cases:write")', {}, true],
    ['"editor" in principal.roles && principal["sub"] == "alice"', {}, true],
    ['args.n == 1.0 && args.n + 0.5 == 1.5 && 7 / 2 == 3.5 && 7 % 2 == args.n', { n: 1 }, true],
    ['-args.n < 0 && args.n * 2 >= 4 && args.n - 1 <= 1 && !(args.n > 2)', { n: 2 }, true],
    ['args.day >= "2027-01-01"', { day: '2026-12-31' }, false],
    ['args.a + "b" == "ab" && args.l + [2] == [1, 2]', { a: 'a', l: [1] }, true],
    ['args.l == [1]', { l: [1, 2] }, false],
    ['args.m == {"a": [1], "b": null}', { m: { b: null, a: [1] } }, true],
    ['args.m == {"a": 1}', { m: { b: 1 } }, false],
    ['args.l[1].id == 2 && args[args.k][0].id == 1', { k: 'l', l: [{ id: 1 }, { id: 2 }] }, true],
    ['args.n > 1 ? args.big : args.small', { n: 1, small: false }, false],
    ['size(args.s) == 2 && args.l.size() == 0 && size(args) == 2', { s: 'a😀', l: [] }, true],
    ['args.s.lowerAscii() == "Éa" && args.s.upperAscii() == "ÉA"', { s: 'ÉA' }, true],
    ['args.s.startsWith("a") && args.s.endsWith("c") && args.s.contains("b")', { s: 'abc' }, true],
    ['args.s.matches(r"\\d+")', { s: 'a12' }, true],
    ['args.s.matches("^a$")', { s: 'a\n' }, false],
    ['args.s.matches("(a+)+$")', { s: `${'a'.repeat(10_000)}!` }, false],
    ['int(args.id) == 42 && int(-1.9) == -1', { id: '42' }, true],
    ['type(args.a) == null_type || args.a == "x"', { a: 'x' }, true],
    ['args.l.all(x, args.l.exists(y, y > x || x == 3))', { l: [1, 2, 3] }, true],
    ['args.l.exists_one(x, x > 1)', { l: [1, 2, 3] }, false],
    ['args.l.filter(x, x > 1).map(x, x * 2) == [4, 6]', { l: [1, 2, 3] }, true],
    ['args.all(k, k in ["a", "b"])', { a: 1, c: 2 }, false],
    ['has(args.constructor) || "__proto__" in args || has(args.toString)', {}, false],
    [
      'args.constructor == 1 && args.__proto__.a',
      JSON.parse('{"constructor":1,"__proto__":{"a":true}}'),
      true,
    ],
    ['{"__proto__": 1}.__proto__ == 1', {}, true],
    ['args.a == 1', { a: 1, unread: { x: BIG, X: 2 } }, true],
  ])('%s over %j is %s', (source, args, answer) => {
    expect(evaluate(source, args)).toBe(answer);
  });

  test('a mark narrows where mail may go', () => {
    const source = '!("private" in marks) || emailsWithin(args.to, "acme.com")';
    expect(evaluate(source, { to: 'x@other.test' })).toBe(true);
    expect(evaluate(source, { to: 'x@other.test' }, ['private'])).toBe(false);
    expect(evaluate(source, { to: 'x@acme.com' }, ['private'])).toBe(true);
  });
});

describe('errors', () => {
  test.each([
    ['args.status != "closed"', {}, 'in `args.status`, the field is absent'],
    ['principal.email != "a@acme.com"', {}, 'absent'],
    ['has(args.a.b)', {}, 'absent'],
    ['has(args.a.b)', { a: null }, 'expected a map'],
    ['args.l.length == 0', { l: [] }, 'expected a map'],
    ['args.l[0.5] == 1', { l: [1] }, 'absent'],
    ['args.force', { force: 'true' }, 'expected a boolean'],
    ['args.force == true', { force: 'true' }, 'a string is compared with a boolean'],
    ['args.a != "x"', { a: null }, 'compared'],
    ['args.n < 5', { n: '1' }, 'expected'],
    ['1 in args.l', { l: [1, '1'] }, 'compared'],
    ['"a" in args.s', { s: 'abc' }, 'list or map'],
    ['args.l == [1, 2]', { l: [0, '2', 3] }, 'compared'],
    ['args.m == {"a": 1, "b": 2}', { m: { a: 0, b: '2' } }, 'compared'],
    ['args.n > 0', { n: BIG }, 'exactly'],
    ['1 in args.l', { l: [1, BIG] }, 'exactly'],
    ['args.l.all(x, x > 0)', { l: [BIG] }, 'exactly'],
    ['args.n + 2 > 0', { n: Number.MAX_SAFE_INTEGER }, 'exactly'],
    ['(1 + 1) / (args.n) > 0', { n: 0 }, 'in `(1 + 1) / (args.n)`, division by zero'],
    ['int(args.id) == 8', { id: '010' }, 'plain integer'],
    ['args.absent || true', {}, 'absent'],
    ['args.absent && false', {}, 'absent'],
    ['args.l.exists(x, x == 1)', { l: ['1', 1] }, 'compared'],
    ['args.l.filter(x, x.ok).size() == 0', { l: [{}] }, 'absent'],
    ['has(args.force)', { Force: true }, 'differs'],
    ['"dry_run" in args', { dryRun: true }, 'differs'],
    ['args.status == "open"', { status: 'open', ſtatus: 'closed' }, 'differs'],
    ['args.l.all(x, !("force" in x))', { l: [{ FORCE: true }] }, 'differs'],
    ['args.m[args.k]', { k: 'a', m: { a: true, A: false } }, 'differs'],
    ['args.m == {"force": true}', { m: { Force: true } }, 'differs'],
    ['args.exists(k, k == "force")', { Force: true }, 'differs'],
    ['"force" in args.map(k, k)', { Force: true }, 'differs'],
    ['args.exists(k, k.startsWith("admin"))', { AdminMode: true }, 'differs'],
    ['args.exists(k, k.matches("^admin"))', { AdminMode: true }, 'differs'],
  ])('%s over %j is an error, and so is its negation', (source, args, text) => {
    expect(evaluate(source, args)).toEqual(errorWith(text));
    expect(evaluate(`!(${source})`, args)).toEqual(errorWith(text));
  });

  const many = Array.from({ length: 200_000 }, () => 1);
  test.each([
    ['args.l.all(a, args.l.all(b, a == b))', { l: many }],
    ['args.l.all(a, a in args.l)', { l: many }],
    ['args.l.map(a, args.l) == args.l.map(a, args.l)', { l: many }],
    ['args.l.all(a, !args.s.contains("b"))', { l: many, s: 'a'.repeat(1 << 20) }],
    ['args.l.map(a, args.s + args.s).size() > 0', { l: many, s: 'a'.repeat(1 << 20) }],
    ['args.s.matches("a[ab]{20}c")', { s: 'a'.repeat(1 << 20) }],
    ['has(args.x)', { [`x${'\u0315\u0300'.repeat(100_000)}`]: 1 }],
  ])('%s runs out of steps on large arguments', (source, args) => {
    expect(evaluate(source, args)).toEqual(errorWith('too large'));
  });

  test('large arguments that are read once, or not at all, fit the budget', () => {
    const args = { s: 'a'.repeat(4 << 20), l: many.slice(0, 100_000), unread: many };
    expect(evaluate('!args.s.contains("secret") && args.l.all(x, x == 1)', args)).toBe(true);
    const m = Object.fromEntries(many.slice(0, 5000).map((one, index) => [`k${index}`, one]));
    expect(evaluate('args.m.all(k, args.m[k] == 1)', { m })).toBe(true);
  });
});

describe('at load', () => {
  test.each([
    ['', 'empty', 'quote'],
    ['args.a = 1', 'character 8', '=='],
    ['args.a and args.b', 'syntax', '&&'],
    ['args.a.matches("\\d")', 'escape', 'raw string'],
    ['args.dry-run', 'no variable `run`', 'args["a-b"]'],
    ['arg.a', 'no variable `arg`', '`args`'],
    ['status == "open"', 'no variable', 'args.status'],
    ['principal.emial == "a"', 'no principal field', '`email`'],
    ['"a" in principal.role', 'no principal field', '`roles`'],
    ['principal.has("a")', 'not a method', 'principal.can'],
    ['principal == args.p', 'as a whole', 'field'],
    ['emailWithin(args.to, "acme.com")', 'no function', '`emailsWithin`'],
    ['args.a.constructor()', 'no function', 'startsWith'],
    ['pathWithin(args.p)', 'number of arguments', 'pathWithin(path, dir)'],
    ['size(args.a)', 'gives a number', 'Compare'],
    ['type(args.a) == int', 'no type', 'number'],
    ['args.l.all(args, true)', 'in use', 'another name'],
    ['args.l.map(x, true, x) == []', 'a variable and an expression', 'map(x'],
    ['args.a == b"a"', 'not a JSON value', 'plain'],
  ])('%s is refused with a fix', (source, problem, fix) => {
    expect(compileCondition(source)).toEqual({
      problem: expect.stringContaining(problem),
      fix: expect.stringContaining(fix),
    });
  });

  test.each(
    [
      ['principal.sub == 1', 'mixes'],
      ['principal.roles == "admin"', 'mixes'],
      ['1 in marks', 'mixes'],
      ['args.a in [1, "1"]', 'mixes'],
      ['type(args.a) == "string"', 'mixes'],
      ['marks.private', 'needs a map'],
      ['principal.sub && true', 'needs a boolean'],
      ['has(args)', 'has'],
      ['args.n == 9007199254740993', 'exactly'],
      ['args.s.matches("(?=a)")', 'regexp'],
      ['args.s.matches(args.p)', 'string literal'],
      ['pathWithin(args.p, "srv")', 'start with /'],
      ['emailsWithin(args.to, "@acme.com")', 'domain'],
      ['emailsWithin(args.to, [])', 'empty'],
      ['urlWithin(args.u, "acme.com")', 'URL'],
      ['urlWithin(args.u, "https://acme.com/?a")', 'query'],
      [`${'!'.repeat(16_000)}true`, /deeply|maxAstNodes/],
      [`${'('.repeat(100)}true${')'.repeat(100)}`, 'maxDepth'],
    ].map(([source, problem]) => [source.slice(0, 50), source, problem]),
  )('%s is refused', (_, source, problem) => {
    expect(compileCondition(source).problem).toMatch(problem);
  });

  test.each([
    [
      'has(args.a.b) && "c" in args && args["d-e"]',
      { argumentsRead: ['a', 'c', 'd-e'], readsAllArguments: false },
    ],
    ['args[args.k]', { argumentsRead: ['k'], readsAllArguments: true, readsMarks: false }],
    ['size(args) < 3', { readsAllArguments: true }],
    ['"a" in marks || marks.exists(m, m == "b")', { readsMarks: true, marksNamed: ['a', 'b'] }],
    ['["a", "b"].exists(m, m in marks) && args.x == "c"', { marksNamed: ['a', 'b'] }],
    ['args.p.startsWith("/srv")', { advice: [expect.stringContaining('pathWithin')] }],
    [
      'args.l.all(x, x.lowerAscii().endsWith("@acme.com"))',
      { advice: [expect.stringContaining('emailsWithin')] },
    ],
    ['args.u.startsWith("https://acme.com")', { advice: [expect.stringContaining('urlWithin')] }],
    ['args.a != null', { advice: [expect.stringContaining('has(x)')] }],
    ['args.title.startsWith("Re:") && principal.email.endsWith("@acme.com")', { advice: [] }],
  ])('%s describes itself', (source, description) => {
    expect(compileCondition(source)).toMatchObject({ source, ...description });
  });
});

describe('for any input', () => {
  test('compiling gives a condition or a problem, and never throws', async () => {
    const tokens =
      'args|.a|.all(|.map(|.matches(|has(|cel.bind(|x|,|)|)|(|[|]|{|}|:|?|"("|1u|0x|!|.| in '.split('|');
    const property = fc.property(fc.string({ unit: fc.constantFrom(...tokens), maxLength: 8 }), (source) => {
      const result = compileCondition(source);
      expect('problem' in result).toBe(!('evaluate' in result));
    });
    await fc.assert(property, { ...SEEDED, numRuns: 3000 });
  });

  test('a key is an error exactly when it folds to the one that is read without being it', async () => {
    const key = fc.string({ unit: fc.constantFrom(...'sSſkK\u212a_-é\u0301E1@'.split('')), maxLength: 3 });
    const property = fc.property(key, key, fc.constantFrom(0, 30), (read, sent, padding) => {
      const others = Array.from({ length: padding }, (_, index) => [`other${index}`, 1]);
      const twin = read !== sent && foldKey(read) === foldKey(sent);
      const answer = evaluate(`"${read}" in args`, Object.fromEntries([[sent, 1], ...others]));
      expect(answer).toEqual(twin ? errorWith('differs') : read === sent);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 2000 });
  });

  test('equality that has an answer agrees with the JSON', async () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(0, 1, '1', true, null),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.record({ a: tie('value'), b: tie('value') }, { requiredKeys: [] }),
      ),
    }));
    const property = fc.property(value, value, (a, b) => {
      const answer = evaluate('args.a == args.b', { a, b });
      expect(answer === true).toBe(JSON.stringify(a) === JSON.stringify(b));
      expect(typeof evaluate('args.b == args.a', { a, b })).toBe(typeof answer);
    });
    await fc.assert(property, SEEDED);
  });

  test('an expression is refused at load, answers, or gives an error without quoting the arguments', async () => {
    const operator = fc.constantFrom('==', '!=', '<', 'in', '+', '/', '&&', '||');
    const { term } = fc.letrec((tie) => ({
      term: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('args', 'args.a', 'args.b', 'has(args.a)', 'marks', '1', '"a"', 'true'),
        fc.tuple(tie('term'), operator, tie('term')).map((parts) => `(${parts.join(' ')})`),
        fc.tuple(tie('term'), tie('term')).map(([from, key]) => `${from}[${key}]`),
        tie('term').chain((x) =>
          fc.constantFrom(`size(${x})`, `int(${x})`, `${x}.all(v, v.a)`, `urlWithin(${x}, args.a)`),
        ),
      ),
    }));
    const argument = fc.constantFrom(
      'SECRET',
      1,
      true,
      null,
      BIG,
      ['SECRET'],
      { SECRET: 1 },
      { A: 'SECRET' },
    );
    const property = fc.property(term, argument, argument, (source, a, b) => {
      if ('problem' in compileCondition(source)) return;
      const answer = evaluate(source, { a, b });
      if (typeof answer === 'boolean') expect(evaluate(`!(${source})`, { a, b })).toBe(!answer);
      else expect(answer.error).toMatch(/^in `(?!.*(?:SECRET|900719|undefined))/);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 3000 });
  });
});
