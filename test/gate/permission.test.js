import { describe, expect, test } from 'vitest';
import { reasonOf, rpc } from '../support/caller.js';
import { connect, SDK_1 } from '../support/clients.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { notification, startUpstream } from '../support/upstream.js';

test('a forbidden call gets 403 policy_denied with its id, and is recorded', async () => {
  const { bob, upstream, records } = await startGateway();
  const { status, headers, json } = await bob.post(
    rpc('tools/call', { name: 'update_case', arguments: { id: 'C-1' } }, 7),
  );
  expect(status).toBe(403);
  expect(headers['www-authenticate']).toBeUndefined();
  expect(json).toEqual({
    jsonrpc: '2.0',
    id: 7,
    error: {
      code: -31403,
      message: 'policy_denied: the tool update_case is not available to you.',
      data: { error: 'forbidden', reason: 'policy_denied' },
    },
  });
  expect(upstream.received).toEqual([]);
  expect(records('denied')).toMatchObject([
    {
      sub: 'bob',
      capability: 'update_case',
      permission: 'cases:write',
      resource: 'case:C-1',
      reason: 'policy_denied',
    },
  ]);
});

test('forbidden and undeclared look alike, except in the trail and to a holder of *', async () => {
  const { bob, root, upstream, records } = await startGateway();
  const ask = async (caller, name) =>
    (await caller.post(rpc('tools/call', { name }, 1))).text.replace(name, 'NAME');
  expect(await ask(bob, 'no_such_tool')).toBe(await ask(bob, 'delete_case'));
  expect(records('denied').map(({ reason }) => reason)).toEqual(['undeclared_capability', 'policy_denied']);
  expect((await root.call('no_such_tool')).json.error.data).toEqual({
    error: 'forbidden',
    reason: 'policy_denied',
    detail: 'undeclared_capability',
  });
  expect(upstream.received).toEqual([]);
});

test('someone with no permission on an upstream cannot talk to it at all', async () => {
  const { mallory, upstream } = await startGateway();
  for (const answer of [
    await mallory.ask('initialize', {}),
    await mallory.ask('tools/list'),
    await mallory.ask('ping'),
    await mallory.send('GET'),
    await mallory.send('DELETE'),
  ]) {
    expect([answer.status, reasonOf(answer)]).toEqual([403, 'policy_denied']);
  }
  expect(upstream.received).toEqual([]);
});

test('in-band refusals keep the status at 200, so that the session goes on', async () => {
  const { bob, mallory, upstream } = await startGateway({ cases: { refusals: 'in-band' } });
  const prompt = await bob.ask('prompts/get', { name: 'triage_case' });
  expect([prompt.status, prompt.json.error.code]).toEqual([200, -31403]);
  expect((await mallory.ask('tools/list')).status).toBe(403);
  expect(upstream.received).toEqual([]);

  const client = await connect(SDK_1, bob);
  expect(await client.callTool({ name: 'delete_case' })).toMatchObject({
    isError: true,
    _meta: { 'gatehouse/reason': 'policy_denied' },
  });
  expect(upstream.calls).toEqual([]);
  expect((await client.callTool({ name: 'list_cases' })).isError).toBeUndefined();
});

test('each upstream has its own path, audience and permissions', async () => {
  const wiki = await startUpstream();
  const gateway = await startGateway({
    upstreams: { wiki: { url: wiki.url, tools: { search: 'cases:read' } } },
  });
  const onWiki = await gateway.as(PEOPLE.bob, '/wiki/mcp');
  expect((await onWiki.call('list_cases')).status).toBe(403);
  expect((await onWiki.call('search', {}, { authorization: `Bearer ${gateway.bob.token}` })).status).toBe(
    401,
  );
  const { session } = await gateway.bob.inSession();
  expect((await onWiki.call('search', {}, { 'mcp-session-id': session })).status).toBe(404);
  expect(wiki.received).toEqual([]);
  expect((await onWiki.call('search')).status).toBe(200);
});

test('a broad entry cannot open a narrow one, in any spelling', async () => {
  const { bob, upstream } = await startGateway({
    cases: { tools: { '*': 'cases:read', delete_case: 'cases:write' } },
  });
  for (const name of [
    'delete_case',
    'Delete_Case',
    'delete_caſe',
    'delete_case ',
    'delete_case\u0000',
    'delete\u200b_case',
    'ｄelete_case',
    '',
  ]) {
    expect((await bob.call(name)).status, name).toBe(403);
  }
  expect(upstream.received).toEqual([]);
  expect((await bob.call('anything_else')).status).toBe(200);
});

test('tools, prompts and resources are separate namespaces', async () => {
  const { bob, upstream } = await startGateway();
  expect((await bob.call('summarise')).status).toBe(403);
  expect((await bob.ask('prompts/get', { name: 'list_cases' })).status).toBe(403);
  expect(upstream.received).toEqual([]);
});

test('completions and subscriptions need the permission of what they name', async () => {
  const { bob, upstream } = await startGateway();
  const complete = (ref) => bob.ask('completion/complete', { ref, argument: { name: 'id', value: '' } });
  const listen = (...resourceSubscriptions) =>
    bob.askStateless('subscriptions/listen', { notifications: { resourceSubscriptions } });
  for (const refused of [
    await complete({ type: 'ref/prompt', name: 'triage_case' }),
    await complete({ type: 'ref/resource', uri: 'file:///{path}' }),
    await complete({ type: 'ref/resource', uri: 'case://{+anything}' }),
    await bob.ask('resources/subscribe', { uri: 'case://secret' }),
    await listen('case://1', 'case://secret'),
  ]) {
    expect(refused.status).toBe(403);
  }
  expect((await complete({ type: 'ref/other', name: 'summarise' })).status).toBe(400);
  expect(upstream.received).toEqual([]);

  for (const passed of [
    await complete({ type: 'ref/resource', uri: 'case://{case_id}' }),
    await bob.ask('resources/subscribe', { uri: 'case://1' }),
    await listen('case://1'),
  ]) {
    expect(passed.status).toBe(200);
  }
});

describe('resources', () => {
  const resources = {
    'doc://h/{id}': 'cases:read',
    'doc://h/secret': 'cases:write',
    'doc://h/public/{+path}': 'cases:read',
    'doc://h/public/hr/{+path}': 'cases:write',
    'https://{host}/{page}': 'cases:read',
    'https://intranet.test/salaries': 'cases:write',
    'tenant://{tenant}/notes{?page}': { permission: 'cases:read', when: 'args.tenant == principal.domain' },
    'rows://all{?tenant}': { permission: 'cases:read', when: 'args.tenant == "a"' },
    'doc://h/public/{id}/private': 'cases:write',
    'note://h/{id}': { permission: 'cases:read', marks: 'private' },
    'doc://h/keys': { permission: 'cases:read', marks: 'private' },
  };

  test('a URI that a server could take for a forbidden one is refused', async () => {
    const { bob, upstream } = await startGateway({ cases: { resources } });
    for (const uri of [
      ...[
        '../private/x',
        '%2e%2e/private/x',
        '%252e%252E/x',
        '..%2fx',
        '..\\x',
        '..;/x',
        './hr/x',
        '%c0%ae%c0%ae/x',
        '．．/x',
      ].map((path) => `doc://h/public/${path}`),
      ...['/hr/x', 'HR/x', '%68r/x', 'hr%2Fx', 'hr\\x', 'hr;v=1/x'].map((path) => `doc://h/public/${path}`),
      ...[
        'secret?x',
        'secret#x',
        'SECRET',
        '%73ecret',
        'secret%3Fx',
        'secret;x',
        'secret%20',
        'secret ',
        'sec\tret',
        'secret%00',
        'a%2Fb',
        '..',
        '?x',
      ].map((id) => `doc://h/${id}`),
      ...['private?x', 'private/', '%70rivate'].map((end) => `doc://h/public/a%2Fb/${end}`),
      ' doc://h/1',
      'doc://h/secret/',
      'https://intranet.test:443/salaries',
      'https://user@intranet.test/salaries',
      `doc://h/${'a'.repeat(9000)}`,
    ]) {
      expect((await bob.read(uri)).status, uri).toBe(403);
    }
    expect(upstream.received).toEqual([]);
  });

  test('ordinary URIs are let through', async () => {
    const { bob } = await startGateway({ cases: { resources } });
    for (const uri of [
      'doc://h/1',
      'doc://h/a%20b',
      'doc://h/100%',
      'doc://h/größe',
      'doc://h/1?v=2',
      'doc://h/public/a/.config/b..c',
      'https://docs.test/Intro',
      'rows://all?tenant=a&other=1',
      'tenant://acme.test/notes?page=2',
    ]) {
      expect((await bob.read(uri)).json.result, uri).toBeDefined();
    }
  });

  test("a condition reads the template's variables, for reads and subscriptions", async () => {
    const { bob, upstream } = await startGateway({ cases: { resources } });
    expect(reasonOf(await bob.read('tenant://rival.test/notes'))).toBe('argument_denied');
    const ref = { type: 'ref/resource', uri: 'tenant://{tenant}/notes' };
    expect(
      reasonOf(
        await bob.ask('completion/complete', { ref, context: { arguments: { tenant: 'rival.test' } } }),
      ),
    ).toBe('argument_denied');
    for (const query of ['', '#?tenant=a', '?tenant=a&tenant=b&tenant=a', '?tenant=a&Tenant=b']) {
      expect(reasonOf(await bob.read(`rows://all${query}`)), query).toBe('argument_denied');
    }
    expect(reasonOf(await bob.ask('resources/subscribe', { uri: 'tenant://rival.test/notes' }))).toBe(
      'argument_denied',
    );
    expect(upstream.received).toEqual([]);
  });

  test('contents that the caller could not have read alone are removed', async () => {
    const { bob, upstream } = await startGateway({ cases: { resources } });
    const uris = [
      'doc://h/folder',
      'doc://h/secret',
      'doc://h/2',
      'other://x',
      'tenant://rival.test/notes',
      'doc://h/keys',
    ];
    upstream.answer = (exchange) => exchange.result({ contents: uris.map((uri) => ({ uri, text: uri })) });
    const shown = async (uri) => (await bob.read(uri)).json.result.contents.map((each) => each.uri);
    expect(await shown('doc://h/folder')).toEqual(['doc://h/folder', 'doc://h/2']);
    expect(await shown('doc://h/keys')).toContain('doc://h/keys');
    uris.push('note://h/%C3%A9');
    expect(await shown('note://h/é')).toContain('note://h/%C3%A9');
  });

  test("a resource inside a tool result needs only the tool's permission", async () => {
    const { bob, upstream } = await startGateway({ cases: { resources } });
    const content = [{ type: 'resource', resource: { uri: 'doc://h/secret', text: 'x' } }];
    upstream.answer = (exchange) =>
      exchange.result({ content, structuredContent: { tools: [{ name: 'x' }] } });
    expect((await bob.call('list_cases')).json.result).toEqual({
      content,
      structuredContent: { tools: [{ name: 'x' }] },
    });
  });

  test('an update is dropped unless the caller may read the URI', async () => {
    const { bob, upstream } = await startGateway({ cases: { resources } });
    const stream = await bob.open('GET');
    for (const uri of ['doc://h/secret', 'tenant://rival.test/notes', 'doc://h/1'])
      upstream.last.event(notification('notifications/resources/updated', { uri }));
    await expect.poll(() => stream.messages.map(({ params }) => params.uri)).toEqual(['doc://h/1']);
  });
});

describe('roots', () => {
  const capabilities = {
    roots: { listChanged: true },
    sampling: {},
    extensions: { 'x.test/skills': {}, 'io.modelcontextprotocol/tasks': {} },
  };
  const kept = { sampling: {}, extensions: { 'io.modelcontextprotocol/tasks': {} } };
  const KEY = 'io.modelcontextprotocol/clientCapabilities';
  const withRoots = { name: 'list_cases', inputResponses: { where: { roots: [{ uri: 'file:///' }] } } };

  test('are not offered, nor passed if a client sends them anyway', async () => {
    const { bob, upstream } = await startGateway();
    expect(reasonOf(await bob.askStateless('tools/call', withRoots))).toBe('roots_denied');
    expect(upstream.received).toEqual([]);

    await bob.ask('initialize', { capabilities });
    expect(upstream.last.message.params.capabilities).toEqual(kept);
    await bob.askStateless('tools/call', { name: 'list_cases', _meta: { [KEY]: capabilities } });
    expect(upstream.last.message.params._meta[KEY]).toEqual(kept);
  });

  test('reach an upstream that is set to have them', async () => {
    const { bob, upstream } = await startGateway({ cases: { roots: true } });
    await bob.askStateless('tools/call', { ...withRoots, _meta: { [KEY]: capabilities } });
    expect(upstream.last.message.params).toMatchObject({
      ...withRoots,
      _meta: { [KEY]: { roots: capabilities.roots } },
    });
  });
});
