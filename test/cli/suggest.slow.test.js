import { describe, expect, it } from 'vitest';
import { TrailUsage } from '../../src/cli/suggest/usage.ts';
import { project, SAMPLE } from '../config/sample.js';
import { reasonOf } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';

const LINK = { v: 1, chain: 'c', seq: 1, mac: 'm', at: '2020-01-01T00:00:00.000Z' };
const CALL = { kind: 'tool', issuer: 'i', sub: 's', client: 'bot', run: 'r', capability: 'list_cases' };
const attempt = (fields) => ({ ...LINK, event: 'attempt', ...CALL, ...fields });
const withTrail = (records, more = '') =>
  project(SAMPLE, {
    'trail.jsonl': records.map((each) => `${JSON.stringify(attempt(each))}\n`).join('') + more,
  });
const pasted = (stdout) =>
  project(SAMPLE + stdout.replace('guards:\n', ''))
    .load()
    .config.guards.slice(1);

describe('gatehouse suggest', () => {
  it('turns a real trail into a guard that keeps a client to what it used', async () => {
    const gateway = await startGateway();
    await gateway.alice.call('list_cases', {});
    await gateway.alice.call('update_case', { id: 1 });
    await gateway.bob.call('delete_case', { id: 1 });
    await gateway.alice.read('cases://all');
    const { suggestions } = await project(gateway.config).json(['suggest']);
    const guards = suggestions.map(({ guard }) => guard);
    expect(guards).toMatchObject([
      {
        match: { client: PEOPLE.alice.client_id },
        allowTools: ['list_cases', 'update_case'],
        allowPrompts: [],
        allowResources: ['cases://all'],
      },
    ]);

    await gateway.reload({ guards });
    expect(reasonOf(await gateway.alice.call('delete_case', { id: 1 }))).toBeUndefined();
    await gateway.reload({ guards: guards.map((guard) => ({ ...guard, mode: 'enforce' })) });
    expect(reasonOf(await gateway.alice.call('delete_case', { id: 1 }))).toBe('tool_denied');
    expect(reasonOf(await gateway.alice.call('list_cases', {}))).toBeUndefined();
    expect(reasonOf(await gateway.alice.read('case://1'))).toBe('tool_denied');
    expect(reasonOf(await gateway.alice.read('cases://all'))).toBeUndefined();
    expect(gateway.upstream.received).toHaveLength(6);
  });

  it("names a few URIs one by one, and many by their entry's pattern", async () => {
    const reads = (client, length) =>
      Array.from({ length }, (_, id) => ({ client, kind: 'resource', capability: `resource:case://${id}` }));
    const records = [
      ...reads('few', 2),
      ...reads('many', 11),
      { client: 'few', kind: 'prompt', capability: 'prompt:triage' },
    ];
    const { stdout } = await withTrail(records).run(['suggest', 'trail.jsonl']);
    expect(pasted(stdout)).toMatchObject([
      { allowTools: [], allowPrompts: ['triage'], allowResources: ['case://0', 'case://1'] },
      { allowTools: [], allowPrompts: [], allowResources: ['case://{id}'] },
    ]);
  });

  it('sets budgets by the usual run, not by one that ran away', async () => {
    const sizes = [...Array(19).fill(20), 900];
    const records = sizes.flatMap((size, run) =>
      Array(size).fill({ run: `r${run}`, sub: `s${run % 10}`, at: new Date(run * 360_000).toISOString() }),
    );
    const { stdout } = await withTrail(records).run(['suggest', 'trail.jsonl', '--headroom', '1.5']);
    expect(pasted(stdout)).toMatchObject([
      {
        name: 'bot-2',
        budgets: [
          { calls: 30, per: 'session' },
          { calls: 30, per: 3_600_000 },
        ],
      },
    ]);
    expect(stdout).toContain('at most 900');
  });

  it("keeps callers' text as text", async () => {
    const names = [
      '${HOME}',
      '$${x}',
      'a"\n  - name: b',
      "it's: #1",
      '0123',
      'true',
      'a, b',
      'a\u001b[2J\u202e\u2028b',
      '\\',
      '😀',
    ];
    const records = [
      ...names.map((name) => ({ client: name, capability: name })),
      { capability: '*\nx: y' },
      { client: ' bot' },
    ];
    const { stdout } = await withTrail(records).run(['suggest', 'trail.jsonl']);
    const guards = pasted(stdout).map(({ match, allowTools }) => [match.client[0], allowTools]);
    expect(Object.fromEntries(guards)).toEqual({
      ...Object.fromEntries(names.map((name) => [name, [name]])),
      bot: [],
    });
    expect(stdout).toMatch(/No guard can name the client " bot"/);
    for (const character of ['\u001b', '\u202e', '\u2028']) expect(stdout).not.toContain(character);
  });

  it('narrows by client and time, and says what it left out', async () => {
    const now = new Date().toISOString();
    const { json } = withTrail(
      [{ client: 'old' }, { client: 'new', at: now }, { client: undefined, at: now }],
      '{"torn',
    );
    const [recent, one] = await Promise.all(
      [
        ['--since', '1d'],
        ['--client', 'old'],
      ].map((flags) => json(['suggest', 'trail.jsonl', ...flags])),
    );
    expect(recent).toMatchObject({
      suggestions: [{ guard: { name: 'new' } }],
      notes: [expect.stringMatching(/name no client/), expect.stringMatching(/^1 line/)],
    });
    expect(one.suggestions).toMatchObject([{ guard: { name: 'old' } }]);
  });

  it('fails without a trail', async () => {
    const { run } = project();
    const runs = await Promise.all(
      [[], ['absent.jsonl'], ['gatehouse.yaml'], ['--headroom', '0']].map((args) =>
        run(['suggest', ...args]),
      ),
    );
    expect(runs.map(({ code, stdout }) => [code, stdout])).toEqual([1, 1, 1, 2].map((code) => [code, '']));
  });

  it('counts every run where there are more than it keeps open', () => {
    const usage = new TrailUsage();
    for (let run = 0; run < 60_000; run++) usage.add(attempt({ run: `r${run}` }));
    usage.end();
    expect(usage.clients.get('bot').runs).toMatchObject({ count: 60_000, largest: 1 });
  });
});
