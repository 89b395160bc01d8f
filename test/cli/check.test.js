import { describe, expect, it } from 'vitest';
import { reviewPolicy } from '../../src/policy/analysis/review.ts';
import { edited, lineOf, lockWith, project, SAMPLE } from '../config/sample.js';
import { startEverything } from '../support/everything.js';
import { startUpstream } from '../support/upstream.js';

function review(text, ...moreTools) {
  const { policy, lock } = project(text, lockWith(...moreTools)).load();
  const { problems, notes } = reviewPolicy(policy, new Map([['cases', lock.get('cases').definitions]]));
  const said = ({ warning, message, fix }) => `${warning ? 'warning' : 'error'}: ${message} ${fix ?? ''}`;
  return { problems: problems.map(said), notes: notes.map(({ message }) => message) };
}

describe('the policy against the definitions', () => {
  it.each([
    [
      ['[list_secrets]', '[list_secret]'],
      /^error: "list_secret" matches no tool Did you mean "list_secrets"/,
    ],
    [['[list_secrets]', "['drop_*']"], /^warning: "drop_\*" matches no tool/],
    [['denyTools: [list_secrets]', 'allowTools: [list_case]'], /^warning: "list_case" matches no tool/],
    [['denyTools: [list_secrets]', 'requireApproval: [delete]'], /^error: "delete" matches no tool/],
    [['tools: [update_case]', 'tools: [updat_case]'], /^error: "updat_case" matches no tool/],
    [['per: session', 'per: session, tools: search'], /^error: "search" matches no tool/],
    [['args.status', 'args.state'], /^error: update_case has no argument "state" Did you mean "status"/],
    [['args.amount', 'args.amuont'], /^error: update_case has no argument "amuont"/],
    [['has(args.force) && args.force', 'has(args.forse)'], /^error: delete_case has no argument "forse"/],
    [['case:{id}', 'case:{case_id}'], /^error: update_case has no argument "case_id"/],
    [
      ['    prompts:', '      list_secret: cases:write\n    prompts:'],
      /^error: .*another entry opens list_secrets/,
    ],
    [['    prompts:', "      'merge_*': cases:write\n    prompts:"], /^warning: "merge_\*" matches no tool/],
    [['      triage: cases:write', '      {}'], /^warning: prompt:triage is not declared/],
    [['guards:', "      'doc://{id}': cases:read\nguards:"], /^warning: "doc:.*matches no resource/],
    [['args.amount < 100', 'args.id.startsWith("/srv/shared")'], /^warning: .*pathWithin/],
  ])('finds %j', (edit, finding) => {
    expect(review(edited(...edit)).problems).toEqual([expect.stringMatching(finding)]);
  });

  it("takes a guard's name in any case, and one instance of a template", () => {
    const text = edited(
      '[list_secrets]',
      '[LIST_Secrets]',
      'guards:',
      "      'case://secret': cases:write\nguards:",
    );
    expect(review(text).problems).toEqual([]);
  });

  it('points out the arguments that a when ignores, less those that allowArgs shuts out', () => {
    expect(review(SAMPLE).notes).toEqual([
      expect.stringMatching(/update_case: id, status$/),
      expect.stringMatching(/update_case: id$/),
    ]);
    expect(review(edited("audit: 'case:{id}'", 'allowArgs: [amount]')).notes).toEqual([]);
  });
});

describe('gatehouse check', () => {
  it('reads the lock, leaves the server alone, and fails on warnings only when strict', async () => {
    const upstream = await startUpstream();
    const { run, json } = project(edited('http://127.0.0.1:1/mcp', upstream.url), lockWith('wipe\u001b[2J'));
    const [plain, strict, report] = await Promise.all([
      run(['check']),
      run(['check', '--strict']),
      json(['check']),
    ]);
    expect([plain.code, strict.code]).toEqual([0, 1]);
    expect(plain.stdout).toContain(`gatehouse.yaml:${lineOf('    tools:')}:5: warning: wipe\\u001b[2J`);
    expect(report).toMatchObject({ ok: true, upstreams: { cases: 'lock' }, problems: [{ warning: true }] });
    expect(upstream.received).toEqual([]);
  });

  it('says when it had nothing to compare with', async () => {
    expect(await project().run(['check'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('--live'),
    });
  });

  it('exits with 1 for an invalid or absent file, and with 2 for wrong usage', async () => {
    const { run } = project(edited('role: reader', 'role: raeder'));
    const runs = await Promise.all(
      [['check'], ['check', '-c', 'absent.yaml'], ['check', '--nope']].map((args) => run(args)),
    );
    expect(runs.map(({ code }) => code)).toEqual([1, 1, 2]);
    expect(runs[0].stdout).toContain(
      'gatehouse.yaml:10:43: error: there is no role "raeder"\n    Did you mean',
    );
  });

  it('asks a live server', async () => {
    const { url } = await startEverything();
    const text = edited(
      'http://127.0.0.1:1/mcp',
      url,
      'update_case:',
      'echo:',
      'args.amount < 100',
      'args.mesage != ""',
    );
    const report = await project(text).json(['check', '--live']);
    expect(report).toMatchObject({ ok: false, upstreams: { cases: 'live' } });
    expect(report.problems).toContainEqual(
      expect.objectContaining({ line: lineOf('args.amount'), fix: 'Did you mean "message"?' }),
    );
  });

  it('fails where a live server cannot be listed', async () => {
    const { url } = await startUpstream(({ response }) => response.writeHead(401).end());
    const report = await project(edited('http://127.0.0.1:1/mcp', url), lockWith()).json(['check', '--live']);
    expect(report).toMatchObject({ ok: false, problems: [{ message: expect.stringContaining('HTTP 401') }] });
  });
});
