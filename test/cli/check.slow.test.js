import { describe, expect, it } from 'vitest';
import { reviewPolicy } from '../../src/policy/analysis/review.ts';
import { edited, lineOf, lockWith, problemsOf, project, SAMPLE } from '../config/sample.js';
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
    [
      ['denyTools: [list_secrets]', 'denyPrompts: [triag]'],
      /^error: "triag" matches no prompt Did you mean "triage"/,
    ],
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

  it('only notes an entry for resources that the server does not list, since tools may link to them', () => {
    const { problems, notes } = review(edited('guards:', "      'doc://{id}': cases:read\nguards:"));
    expect(problems).toEqual([]);
    expect(notes).toContainEqual(expect.stringContaining('lists no resource that "doc://{id}" matches'));
  });

  it('points out the arguments that a when ignores, less those that allowArgs shuts out', () => {
    expect(review(SAMPLE).notes).toEqual([
      expect.stringMatching(/update_case: id, status$/),
      expect.stringMatching(/update_case: id$/),
    ]);
    expect(review(edited("audit: 'case:{id}'", 'allowArgs: [amount]')).notes).toEqual([]);
  });
});

describe('a capability that false hides', () => {
  const hiding = (line) => edited('    prompts:', `      ${line}\n    prompts:`);

  it('gets no warning, whether the server has it or not', () => {
    expect(review(hiding('wipe: false'), 'wipe').problems).toEqual([]);
    expect(review(hiding("'drop_*': false")).problems).toEqual([]);
  });

  it('is explained with its line', async () => {
    const text = hiding('list_secrets: false');
    const { stdout } = await project(text).run(['explain', 'list_secrets', '--claims', '{"hd":"acme.test"}']);
    expect(stdout).toContain(
      `gatehouse.yaml:${lineOf('list_secrets: false', text)}  list_secrets: false  <- refuses`,
    );
  });

  it('is an error if it is misspelt and a pattern opens what was meant', () => {
    expect(review(hiding('list_secret: false')).problems).toEqual([
      expect.stringMatching(/^error: .*another entry opens list_secrets/),
    ]);
  });

  it('is pointed out where it hides another entry, and other words for it are explained', () => {
    expect(problemsOf(hiding("'*_public': false"))).toMatchObject([
      { message: '"*_public: false" hides post_public too' },
    ]);
    expect(problemsOf(hiding('wipe: off'))).toMatchObject([{ fix: expect.stringMatching(/write false/) }]);
    expect(problemsOf(hiding('wipe: true'))).toMatchObject([
      { message: expect.stringMatching(/^write a permission/) },
    ]);
  });
});

describe('a path or address rule', () => {
  const TAKES = {
    read_file: ['path'],
    read_many: ['paths'],
    move_file: ['source', 'destination'],
    send: ['to', 'body'],
    invite: ['guestEmails'],
  };
  const when = 'pathWithin(args.path, "/srv/team")';
  const bounded = { permission: 'p', when };

  function projectWith(tools, guards = [], more = []) {
    const definitions = [...Object.entries(TAKES), ...more.map((name) => [name, []])].map(
      ([name, takes]) => ({
        name,
        inputSchema: { type: 'object', properties: Object.fromEntries(takes.map((each) => [each, {}])) },
      }),
    );
    const config = {
      publicUrl: 'https://mcp.acme.test',
      admin: { clients: 'console' },
      issuers: [{ issuer: 'https://auth.acme.test' }],
      roles: { staff: 'p', lead: 'gatehouse:approve' },
      rules: [],
      upstreams: { cases: { url: 'http://127.0.0.1:1/mcp', tools } },
      guards,
    };
    const cases = { tools: definitions, prompts: [], resourceTemplates: [], resources: [] };
    return project(config, { 'gatehouse.lock': JSON.stringify({ version: 1, upstreams: { cases } }) });
  }

  const others = { read_many: false, move_file: false };
  it.each([
    [{ read_file: bounded }, [], ['move_file (source, destination)', 'read_many (paths)']],
    [{ read_file: bounded, ...others }, [], []],
    [
      { read_many: { permission: 'p', when: 'args.paths.all(p, pathWithin(p, "/srv"))' }, move_file: false },
      [],
      ['read_file (path)'],
    ],
    [
      {
        read_file: bounded,
        read_many: { permission: 'p', allowArgs: [] },
        move_file: { permission: 'p', approval: true },
      },
      [],
      [],
    ],
    [{ read_file: bounded }, [{ denyTools: ['read_many', 'move_file'] }], []],
    [
      { read_file: bounded, move_file: false },
      [{ match: { client: 'bot' }, denyTools: 'read_many' }],
      ['read_many (paths)'],
    ],
    [
      {},
      [{ match: { client: 'bot' }, allowTools: 'read_*', conditions: [{ tools: 'read_file', when }] }],
      ['read_many (paths)'],
    ],
    [{ send: { permission: 'p', when: 'emailsWithin(args.to, "acme.test")' } }, [], ['invite (guestEmails)']],
  ])('in %j under %j is undone by %j', (tools, guards, open) => {
    const { policy, lock } = projectWith({ '*': 'p', ...tools }, guards).load();
    const { problems } = reviewPolicy(policy, new Map([['cases', lock.get('cases').definitions]]));
    expect(problems.flatMap(({ message }) => message.match(/\w+ \(.*?\)/g) ?? message).sort()).toEqual(open);
  });

  it('that can be undone comes first in the report, and all that is undeclared takes one warning', async () => {
    const more = Array.from({ length: 26 }, (_, at) => `other_${at}`);
    const { stdout } = await projectWith({ read_file: bounded, read_many: 'p' }, [], more).run(['check']);
    expect(stdout).toMatch(
      /^Warnings that may leave something open\n.*pathWithin bounds path of read_file.*read_many \(paths\)\n.*\n\nOther warnings\n.*29 tools are not declared.*other_25.*\n.*\n\n.*0 errors, 2 warnings\n$/,
    );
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
