import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { startDrifted } from './drifted.js';

const tools = {
  'list_*': 'cases:read',
  list_secrets: { permission: 'cases:write', marks: 'private' },
  post: { permission: 'cases:write', refuseAfter: 'private' },
  pay: { permission: 'cases:write', when: 'args.amount < 100' },
  delete_case: { permission: 'cases:write', approval: true },
};
const start = (changes, options) => startWithAdmin({ cases: { tools }, ...changes }, options);
const errorOf = ({ status, json }) => `${status} ${json.error}`;

describe('approvals', () => {
  const ARGUMENTS = '{"constructor":{"a":1},"id":12345678901234567891}';
  const hold = ({ alice }) =>
    alice.post(
      `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"delete_case","arguments":${ARGUMENTS}}}`,
    );

  test('reach the approver with every digit, and run once approved', async () => {
    const gateway = await start();
    const { lena } = gateway.admin;
    const call = hold(gateway);
    const approval = await lena.held();
    expect(approval).toMatchObject({
      upstream: 'cases',
      capability: 'delete_case',
      principal: { sub: 'alice' },
    });
    expect((await lena.get('/approvals')).text).toContain(`"arguments":${ARGUMENTS}`);
    expect((await lena.get(`/approvals/${approval.id}?arguments=text`)).json.arguments).toBe(ARGUMENTS);

    expect(errorOf(await lena.approve({ ...approval, digest: 'other' }))).toBe('409 digest_mismatch');
    expect(gateway.upstream.calls).toEqual([]);
    expect((await lena.approve(approval)).status).toBe(200);
    expect((await call).json.result.content[0].text).toBe('done');
    expect(errorOf(await lena.deny(approval))).toBe('409 already_decided');
    expect(errorOf(await lena.get(`/approvals/${approval.id}`))).toBe('404 not_found');
  });

  test('show their arguments only to the caller and to those who may decide', async () => {
    const gateway = await start();
    const { lena, alice, vera, bob } = gateway.admin;
    const call = hold(gateway);
    const approval = await lena.held();
    expect(await alice.held()).toMatchObject({ own: true, mayDecide: false, arguments: {} });
    expect(await vera.held()).not.toHaveProperty('arguments');
    expect(await bob.items('/approvals')).toEqual([]);
    expect((await bob.get(`/approvals/${approval.id}`)).status).toBe(404);
    for (const other of [alice, vera, bob]) expect((await other.approve(approval)).status).toBe(403);

    await lena.deny(approval, 'Ask legal first.');
    expect((await call).json.result.content[0].text).toContain('Ask legal first.');
    expect(gateway.upstream.calls).toEqual([]);
  });
});

describe('runs and decisions', () => {
  test("are everyone's for a viewer, and one's own for the rest", async () => {
    const gateway = await start();
    const { vera, bob, otto } = gateway.admin;
    await gateway.alice.call('list_cases');
    await gateway.bob.call('post');
    await vera.waitFor('/decisions', 2);
    const [bobs, alices] = await vera.waitFor('/runs', 2);
    expect(await bob.items('/runs')).toMatchObject([{ id: bobs.id }]);
    expect(await bob.items('/decisions')).toMatchObject([{ sub: 'bob', verdict: 'refused' }]);
    expect(await vera.items('/decisions?verdict=allowed&search=ALICE')).toMatchObject([{ sub: 'alice' }]);
    expect(await vera.items('/decisions/chart?minutes=5')).toHaveLength(5);
    expect((await bob.get(`/runs/${alices.id}`)).status).toBe(404);
    expect((await bob.stop(alices)).status).toBe(404);
    expect((await vera.stop(alices)).status).toBe(403);
    expect((await bob.stop(bobs)).json.state).toBe('stopped');

    const { control, halts } = (await otto.stop(alices)).json;
    expect(halts).toEqual([{ control, state: 'stopped', covers: 'agent' }]);
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('stopped');
    expect(gateway.upstream.calls).toHaveLength(1);
    await otto.lift(control);
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBeUndefined();
    expect(gateway.records('admin').map(({ sub, action }) => `${sub} ${action}`)).toEqual([
      'bob run.stop',
      'otto run.stop',
      'otto control.delete',
    ]);
  });

  test('come in pages, and are not sent again unchanged', async () => {
    const gateway = await start();
    const { vera } = gateway.admin;
    for (let opened = 0; opened < 3; opened++) await gateway.alice.inSession();
    const all = await vera.waitFor('/runs', 3);
    const { items, nextCursor } = (await vera.get('/runs?limit=2')).json;
    const paged = [...items, ...(await vera.items(`/runs?limit=200&cursor=${nextCursor}`))];
    expect(paged.map(({ id }) => id)).toEqual(all.map(({ id }) => id));
    const { etag } = (await vera.get('/marks')).headers;
    expect((await vera.get('/marks', { 'if-none-match': etag })).status).toBe(304);
    for (const query of ['limit=0', 'limit=201', 'state=gone', 'owner=bob'])
      expect(errorOf(await vera.get(`/runs?${query}`))).toBe('400 invalid_params');
  });

  test("cannot be used to fill the trail by stopping one's own", async () => {
    const now = Date.now();
    const gateway = await start({}, { clock: () => now });
    await gateway.bob.call('list_cases');
    const [run] = await gateway.admin.bob.waitFor('/runs');
    for (let sent = 0; sent < 60; sent++) await gateway.admin.bob.stop(run);
    expect(errorOf(await gateway.admin.bob.stop(run))).toBe('429 rate_limited');
    expect(gateway.records('admin')).toHaveLength(60);
  });
});

describe('controls and marks', () => {
  test('take effect at once, under any name', async () => {
    const gateway = await start();
    const { otto } = gateway.admin;
    const name = `pause / alice? ${'é'.repeat(150)}`;
    expect((await otto.control(name, { match: { sub: 'alice' }, paused: true })).json.name).toBe(name);
    expect(reasonOf(await gateway.alice.call('list_cases'))).toBe('paused');
    expect(gateway.upstream.calls).toEqual([]);
    expect((await otto.lift(name)).status).toBe(204);
    expect((await otto.lift(name)).status).toBe(404);

    await gateway.alice.call('list_secrets');
    const [mark] = await otto.items('/marks');
    expect(reasonOf(await gateway.alice.call('post'))).toBe('flow_denied');
    expect((await otto.delete(`/marks/${mark.id}`)).status).toBe(204);
    expect(reasonOf(await gateway.alice.call('post'))).toBeUndefined();
  });

  test('are not stored when anything is wrong with them', async () => {
    const { otto } = (await start()).admin;
    const problemIn = async (guard) => (await otto.control('x', guard)).json.problems[0];
    expect(await problemIn({ pause: true })).toMatchObject({ path: 'pause', fix: 'Did you mean "paused"?' });
    expect((await problemIn({ conditions: [{ when: 'args.' }] })).path).toBe('conditions.0.when');
    expect((await problemIn({ upstreams: 'case' })).path).toMatch(/^upstreams/);
    expect((await problemIn({ name: 'y' })).path).toBe('name');
    const notUtf8 = Buffer.from('{"denyTools":"\xff"}', 'latin1');
    for (const body of ['{', '{"paused":true,"paused":false}', notUtf8, undefined])
      expect(errorOf(await otto.control('x', body))).toBe('400 parse_error');
    expect(errorOf(await otto.control('x', '[]'))).toBe('400 invalid_params');
    expect((await otto.put('/controls/x', {}, { 'content-type': 'text/plain' })).status).toBe(415);
    expect(errorOf(await otto.control('x', { denyTools: 'x'.repeat(300_000) }))).toBe(
      '413 request_too_large',
    );
    expect(await otto.items('/controls')).toEqual([]);
    expect((await otto.control('x', '\uFEFF{"paused":true}\r\n')).status).toBe(200);
  });
});

describe('explain', () => {
  test('names the file and line of the setting that refuses', async () => {
    const gateway = await start({}, { start: serveGateway });
    const call = { capability: 'pay', arguments: { amount: 500 } };
    const { json } = await gateway.admin.vera.post('/explain', {
      identity: { email: 'alice@acme.test' },
      call,
    });
    expect(json.principal.roles).toEqual(['editor']);
    expect(json.call).toMatchObject({ reason: 'argument_denied', source: { file: gateway.file } });
    expect(readFileSync(gateway.file, 'utf8').split('\n')[json.call.source.line - 1]).toContain(
      'args.amount',
    );
  });

  test('reads claims as the gate does, under the marks and controls in force', async () => {
    const gateway = await start();
    const { otto } = gateway.admin;
    const claims = { sub: 'alice', email: 'alice@acme.test', email_verified: true };
    const ask = async (call, more) =>
      (await otto.post('/explain', { claims: { ...claims, ...more }, call })).json;
    expect((await ask(undefined, { email_verified: false })).principal.roles).toEqual([]);
    expect((await ask({ capability: 'delete_case' })).call.outcome).toBe('held');
    await gateway.alice.call('list_secrets');
    expect((await ask({ capability: 'post' })).call).toMatchObject({
      reason: 'flow_denied',
      marks: ['private'],
    });
    await otto.control('halt', { paused: true });
    expect((await ask({ capability: 'post', marks: [] })).call.source).toEqual({ path: 'controls.halt' });
    expect((await ask({ capability: 'post', upstream: 'case' })).problems[0].fix).toContain('cases');
    expect((await otto.post('/explain', {})).json.message).toBe(
      'give either identity or claims, or a caller',
    );
  });
});

test('the matrix counts every entry that a capability must satisfy', async () => {
  const { vera } = (await start()).admin;
  expect(await vera.items('/access?search=LIST_')).toMatchObject([
    { capability: 'list_*', roles: ['reader', 'editor', 'admin'] },
    { capability: 'list_secrets', roles: ['editor', 'admin'], permissions: ['cases:write', 'cases:read'] },
  ]);
  expect((await vera.get('/access?limit=2&cursor=3')).json).toMatchObject({
    total: 10,
    nextCursor: '5',
    items: [{ argumentRules: true }, { approval: 'always' }],
  });
});

test('drift shows in its own list, in the matrix and in explain', async () => {
  const { vera } = (await startDrifted()).admin;
  expect(await vera.items('/drift')).toEqual([
    {
      upstream: 'cases',
      capability: 'update_case',
      refused: true,
      pinned: expect.stringContaining('Updates a case.'),
      offered: expect.stringContaining('Does something else.'),
    },
  ]);
  expect(await vera.items('/access?search=update')).toMatchObject([{ drifted: true }]);
  const { json } = await vera.post('/explain', {
    identity: { sub: 'root' },
    call: { capability: 'update_case' },
  });
  expect(json.call).toMatchObject({ outcome: 'refused', reason: 'definition_changed', listed: false });
});
