import { describe, expect, it } from 'vitest';
import { reportChanges } from '../../src/cli/explain/against.ts';
import { edited, lineOf, lockWith, project, SAMPLE } from '../config/sample.js';
import { reasonOf } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';

const alice = (more) => ['--claims', JSON.stringify({ ...PEOPLE.alice, ...more })];
const deciding = ({ call }) => call.settings.filter(({ decides }) => decides).map(({ line }) => line);

describe('gatehouse explain', () => {
  it('gives the file and line of each rule, entry and guard behind a decision', async () => {
    const { run, json } = project();
    const args = [
      'explain',
      'update_case',
      '--args',
      '{"amount":1,"status":"closed"}',
      ...alice({ client_id: 'bot' }),
    ];
    const [report, { stdout, code }] = await Promise.all([json(args), run(args)]);
    expect(report).toMatchObject({
      principal: { roles: ['editor', 'reader'] },
      rules: [{ file: 'gatehouse.yaml', line: 10 }, { line: 11 }],
      guards: [{ name: 'bot', line: lineOf('name: bot') }],
      call: {
        outcome: 'refused',
        reason: 'argument_denied',
        entries: [{ line: lineOf('update_case:'), held: true }],
      },
    });
    expect(deciding(report)).toEqual([lineOf('args.status')]);
    expect(code).toBe(0);
    expect(stdout).toMatch(/gatehouse.yaml:36 .* <- refuses/);
    expect(stdout).toMatch(/running gateway: controls.*budgets spent/);
  });

  it.each([
    [['delete_case', '--args', '{"force":true}', ...alice()], 'approval:'],
    [['post_public', ...alice()], 'post_public'],
    [['post_public', '--marks', 'private', ...alice({ scope: 'write' })], 'post_public'],
    [['list_secrets', ...alice({ client_id: 'bot' })], 'denyTools'],
  ])('points at the setting that decides: %#', async (args, setting) => {
    expect(deciding(await project().json(['explain', ...args]))).toEqual([lineOf(setting)]);
  });

  it('lists what a caller may use, by the names in the lock where there is one', async () => {
    const files = { 'bob.yaml': 'hd: acme.test\nclient_id: bot\n' };
    const reports = await Promise.all(
      [files, { ...files, ...lockWith() }].map((each) =>
        project(SAMPLE, each).json(['explain', '--claims', 'bob.yaml']),
      ),
    );
    expect(reports.map(({ mayUse }) => mayUse.map(({ capability }) => capability))).toEqual([
      ['list_*', 'export_cases', 'resource:case://{id}'],
      ['list_cases', 'export_cases', 'resource:case://{id}'],
    ]);
  });

  it('refuses what a pattern admits and the lock lacks', async () => {
    const { call } = await project(SAMPLE, lockWith()).json(['explain', 'list_new', ...alice()]);
    expect(call).toMatchObject({ reason: 'definition_changed', listed: false });
  });

  it('says why an email gave no role, and keeps a claim from passing for a line', async () => {
    const { stdout } = await project().run([
      'explain',
      ...alice({ sub: 'a\nRules\u001b[1m', email_verified: undefined }),
    ]);
    expect(stdout).toContain('email_verified: true');
    expect(stdout).toContain('a\\nRules\\u001b[1m at');
  });

  it.each([
    [[], /--claims or --token/],
    [['x', '--args', '{"a":1,"a":2}', ...alice()], /given twice/],
    [['x', '--args', '{a:1}', ...alice()], /JSON object/],
    [['--upstream', 'case', ...alice()], /Did you mean "cases"/],
    [alice({ iss: 'https://other.test' }), /does not trust/],
  ])('exits with 2 for wrong usage: %#', async (args, cause) => {
    expect(await project().run(['explain', ...args])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(cause),
    });
  });

  it('answers for a real token as the gate does, to the last digit', async () => {
    const update_case = { permission: 'cases:write', when: 'args.id <= 9007199254740991' };
    const gateway = await startGateway({ cases: { tools: { update_case, list_cases: 'cases:read' } } });
    const { json, run } = project(gateway.config);
    const reasons = [];
    for (const [who, args] of [
      ['alice', '{"id":7}'],
      ['alice', '{"id":7.0000000000000000001}'],
      ['alice', '{"id":7,"ID":8}'],
      ['bob', '{"id":7}'],
    ]) {
      const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"update_case","arguments":${args}}}`;
      const { call } = await json(['explain', 'update_case', '--args', args, '--token', '-'], {
        input: gateway[who].token,
      });
      expect(call.reason).toBe(
        reasonOf(await gateway.alice.with({ authorization: `Bearer ${gateway[who].token}` }).post(body)),
      );
      reasons.push(call.reason);
    }
    expect(reasons).toEqual([undefined, 'argument_denied', 'argument_denied', 'policy_denied']);

    const expired = await gateway.as({ ...PEOPLE.alice, exp: 1 });
    const refused = await run(['explain', '--token', '-'], { input: expired.token });
    expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('expired') });
  });
});

describe('explain --against', () => {
  const changesOf = (text, files) => reportChanges(project().load(), project(text, files).load());

  it('sees no change in another order or spelling', () => {
    const text = edited(
      '[cases:read, cases:write]',
      '[cases:write, cases:read]',
      'triage: cases:write',
      'triage: { permission: cases:write }',
    );
    expect(changesOf(text)).toMatchObject({ changes: [], otherSettings: [] });
  });

  it.each([
    [
      ['triage: cases:write', 'triage: cases:read'],
      [
        { about: 'role', name: 'reader', gains: ['cases: prompt:triage'], rules: [{ line: 10 }] },
        { about: 'capability' },
      ],
    ],
    [
      ['    prompts:', '      list_secrets: cases:write\n    prompts:'],
      [{ name: 'reader', loses: ['cases: list_secrets'] }, { added: ['permission: cases:write'] }],
    ],
    [
      ['alice@acme.test', '[alice@acme.test, bob@acme.test]'],
      [
        {
          about: 'rule',
          name: 'email "bob@acme.test"',
          gains: expect.arrayContaining(['cases: delete_case']),
        },
      ],
    ],
    [['  - { match: { sub: former }, deny: true }\n', ''], [{ about: 'rule', removed: ['deny: true'] }]],
    [
      ['< 100', '< 999'],
      [{ removed: ['when: args.amount < 100'], added: ['when: args.amount < 999'], roles: ['editor'] }],
    ],
    [
      ['has(args.force) && args.force', 'false'],
      [{ name: 'cases: delete_case', removed: [expect.stringContaining('approval')], added: [] }],
    ],
    [
      ['[list_secrets]', '[export_cases]'],
      [{ about: 'guard', gains: ['cases: list_secrets'], loses: ['cases: export_cases'] }],
    ],
    [['500', '900'], [{ about: 'guard', added: ['budget: 900 per session (guard bot)'] }]],
    [
      ['client: bot', 'client: other'],
      [{ loses: ['cases: list_secrets'] }, { gains: ['cases: list_secrets'] }],
    ],
  ])('tells of %j', (edit, changes) => {
    expect(changesOf(edited(...edit)).changes).toMatchObject(changes);
  });

  it('goes by the lock, and still tells of an entry for a tool that is not pinned yet', () => {
    const text = edited("'list_*': cases:read", "'list_*': cases:write\n      merge: cases:read");
    expect(changesOf(text, lockWith()).changes[0]).toMatchObject({
      name: 'reader',
      gains: ['cases: merge'],
      loses: ['cases: list_cases', 'cases: list_secrets'],
    });
  });

  it('tells one caller what changes, and names other settings without their values', async () => {
    const text = edited(
      'role: editor',
      'role: reader',
      '    tools:',
      '    auth: { bearer: hunter2 }\n    tools:',
    );
    const { stdout } = await project(text, { 'old.yaml': SAMPLE }).run([
      'explain',
      'delete_case',
      '--against',
      'old.yaml',
      ...alice(),
    ]);
    expect(stdout).toMatch(/This caller\n {2}loses .*delete_case.*\n {2}Before, the call was allowed/);
    expect(stdout).toContain('upstreams.cases.auth.bearer');
    expect(stdout).not.toContain('hunter2');
  });
});
