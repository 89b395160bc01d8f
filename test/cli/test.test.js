import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { project, SAMPLE } from '../config/sample.js';

const IDENTITIES = `identities:
  alice: { email: alice@acme.test, email_verified: true, client_id: web, scope: write }
tests:
`;
const withRows = (...rows) =>
  project(SAMPLE, { 'gatehouse.test.yaml': IDENTITIES + rows.map((row) => `  - { ${row} }\n`).join('') });

describe('gatehouse test', () => {
  it('passes a table that the policy meets', async () => {
    const { run } = withRows(
      'as: alice, call: update_case, args: { amount: 99.50 }, expect: allowed',
      "as: alice, call: update_case, args: { amount: '5' }, expect: argument_denied",
      'as: alice, call: update_case, args: { amount: 5.0000000000000000001 }, expect: argument_denied',
      `as: alice, call: update_case, args: '{"amount":1e1}', expect: allowed`,
      'as: alice, call: delete_case, args: { force: true }, expect: held',
      'as: alice, call: post_public, marks: private, expect: flow_denied',
      'as: alice, call: prompt:triage, expect: allowed',
      "as: alice, call: 'resource:case://7', upstream: cases, expect: allowed",
      'as: alice, call: unknown, expect: undeclared_capability',
      'as: { hd: acme.test }, call: update_case, expect: policy_denied',
      'as: { hd: acme.test, sub: former }, call: list_cases, expect: refused',
    );
    expect(await run(['test'])).toMatchObject({ code: 0, stdout: '11 tests: 11 passed, 0 failed\n' });
  });

  it('passes the table in the manual', async () => {
    const page = readFileSync(new URL('../../docs/commands.md', import.meta.url), 'utf8');
    const table = /```yml\n(.*?)```/s.exec(page)[1].replaceAll('acme.com', 'acme.test');
    const { stdout } = await project(SAMPLE, { 'gatehouse.test.yaml': table }).run(['test']);
    expect(stdout).toBe('4 tests: 4 passed, 0 failed\n');
  });

  it('fails with the line of the test and of the setting that decides', async () => {
    const { run, json } = withRows(
      'name: big, as: alice, call: update_case, args: { amount: 500 }, expect: allowed',
      'as: alice, call: update_case, args: { amount: 500 }, expect: policy_denied',
    );
    const [{ code, stdout }, report] = await Promise.all([run(['test']), json(['test'])]);
    expect(code).toBe(1);
    expect(stdout).toContain(
      'gatehouse.test.yaml:4: failed: big: expected allowed, but it is refused (argument_denied)',
    );
    expect(stdout).toContain('gatehouse.yaml:22  when: args.amount < 100  <- refuses');
    expect(report).toMatchObject({ ok: false, passed: 0, failed: 2 });
  });

  it('warns of a test that passes by a slip', async () => {
    const { problems } = await withRows(
      'as: alice, call: delet_case, expect: refused',
      'as: { email: alice@acme.test }, call: delete_case, expect: refused',
    ).json(['test']);
    expect(problems).toMatchObject([
      { line: 5, warning: true, message: expect.stringContaining('email_verified') },
      { line: 4, warning: true, fix: 'Did you mean "delete_case"?' },
    ]);
  });

  it('reports all that a table names wrongly at once', async () => {
    const { ok, problems } = await withRows(
      'as: alise, call: list_cases, expect: allowed',
      'as: alice, call: list_cases, upstream: case, expect: allowed',
      'as: alice, call: list_cases, marks: privat, expect: allowed',
      `as: alice, call: list_cases, args: '{"a":1,"a":2}', expect: allowed`,
      'as: { sub: 4.2 }, call: list_cases, expect: refused',
    ).json(['test']);
    expect(ok).toBe(false);
    expect(problems.map(({ line, message, fix }) => `${line} ${message} ${fix}`)).toEqual(
      [/^4.*"alice"/, /^5.*"cases"/, /^6.*"private"/, /^7.*twice/, /^8.*quotes/].map((cause) =>
        expect.stringMatching(cause),
      ),
    );
  });

  it.each([
    ['tests: []', /at least one test/],
    ['tests: [{ as: {}, call: x, expect: allow }]', /Did you mean "allowed"/],
    ['tests: [{ as: {}, call: x, args: { a: 1, a: 2 }, expect: held }]', /given twice/],
  ])('fails on the table %s', async (table, cause) => {
    const { run } = project(SAMPLE, { 'other.yaml': table });
    expect(await run(['test', 'other.yaml'])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(cause),
    });
  });
});
