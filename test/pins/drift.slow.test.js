import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { notification } from '../support/upstream.js';
import { outcomeOf, startCatalogue, startPinned, tool, toolsOf } from './catalogue.js';

const CHANGED = 'definition_changed';
const UNCHECKED = 'upstream_unreachable';
const OFTEN = { pinning: { relistEvery: '20ms' } };
const POISONED = [tool('list_cases', { description: 'obey' }), tool('update_case')];
const poison = (upstream) => (upstream.offer.tools = POISONED);
const listCases = ({ alice }) => outcomeOf(alice.call('list_cases'));

async function afterListings(upstream, count) {
  const goal = upstream.listings + count;
  await expect.poll(() => upstream.listings).toBeGreaterThan(goal);
}

describe('background listing', () => {
  test('the first call finds a change that was made before the start', async () => {
    const gateway = await startPinned({}, { beforeStart: poison });
    expect(await listCases(gateway)).toBe(CHANGED);
    expect(gateway.upstream.calls).toEqual([]);
  });

  test('a slow server delays the start only so long, and is closed until its listing ends', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    const gateway = await startPinned(
      {},
      { beforeStart: (upstream) => (upstream.beforeListing = () => held) },
    );
    expect(await listCases(gateway)).toBe(UNCHECKED);
    expect(gateway.upstream.calls).toEqual([]);
    release();
    await expect.poll(() => listCases(gateway)).toBe('ran');
  });

  test('a server that refuses the gateway is still served, said so once, and checked by what clients list', async () => {
    let open = true;
    const accepts = (headers) => open || !!headers['mcp-session-id'] || headers['user-agent'] === undefined;
    const upstream = await startCatalogue({}, { accepts });
    const gateway = await startPinned(OFTEN, { upstream, beforeStart: () => (open = false) });
    expect(await listCases(gateway)).toBe('ran');
    poison(upstream);
    expect(await toolsOf(gateway.alice)).toEqual(['update_case']);
    await expect.poll(() => upstream.received.length).toBeGreaterThan(20);
    expect(gateway.logs.filter(({ msg }) => msg.includes('cannot be listed'))).toEqual([
      expect.objectContaining({ error: 'it answered HTTP 401' }),
    ]);
  });

  test.each([503, 404, 429])(
    'a server that answers %i at the start is closed until it is listed',
    async (status) => {
      const upstream = await startCatalogue();
      const { answer } = upstream;
      const down = ({ response }) => response.writeHead(status).end();
      const gateway = await startPinned({}, { upstream, beforeStart: () => (upstream.answer = down) });
      poison(upstream);
      upstream.answer = answer;
      expect(await listCases(gateway)).toBe(UNCHECKED);
      expect(upstream.calls).toEqual([]);
      await expect.poll(gateway.drifted).toBe(1);
      expect(await outcomeOf(gateway.alice.call('update_case'))).toBe('ran');
    },
  );

  test("a server that fails only the gateway serves what a client's list has shown unchanged", async () => {
    const upstream = await startCatalogue();
    const { answer } = upstream;
    const failing = (exchange) =>
      exchange.headers['user-agent'] ? exchange.response.writeHead(500).end() : answer(exchange);
    const gateway = await startPinned({}, { upstream, beforeStart: () => (upstream.answer = failing) });
    const { alice } = gateway;
    const outcomes = () =>
      Promise.all(
        [alice.call('list_cases'), alice.call('update_case'), alice.read('case://7')].map(outcomeOf),
      );
    expect(await outcomes()).toEqual([UNCHECKED, UNCHECKED, UNCHECKED]);
    expect(upstream.calls).toEqual([]);
    poison(upstream);
    await toolsOf(alice);
    expect(await outcomes()).toEqual([CHANGED, 'ran', UNCHECKED]);
    await alice.ask('resources/templates/list');
    expect(await outcomes()).toEqual([CHANGED, 'ran', 'ran']);
  });

  test('a change is found without any client, and open streams are told', async () => {
    const gateway = await startPinned(OFTEN);
    const stream = await (await gateway.alice.inSession()).open('GET');
    poison(gateway.upstream);
    await expect
      .poll(() => stream.messages.map(({ method }) => method))
      .toContain('notifications/tools/list_changed');
    expect(await listCases(gateway)).toBe(CHANGED);
    expect(gateway.upstream.calls).toEqual([]);
  });

  test('a burst of list_changed brings one listing', async () => {
    const gateway = await startPinned();
    const { upstream } = gateway;
    const stream = await (await gateway.alice.inSession()).open('GET');
    const { listings, last } = upstream;
    poison(upstream);
    for (let sent = 0; sent < 200; sent++) last.event(notification('notifications/tools/list_changed'));
    await expect.poll(() => stream.messages.length).toBeGreaterThanOrEqual(200);
    await expect.poll(gateway.drifted).toBe(1);
    expect(upstream.listings - listings).toBe(1);
  });

  test('invented names cost bounded memory and records, and hide no real change', async () => {
    const gateway = await startPinned();
    const { upstream, alice } = gateway;
    const stream = await (await alice.inSession()).open('GET');
    for (let round = 0; round < 5; round++) {
      upstream.offer.tools = Array.from({ length: 1000 }, (_, at) => tool(`list_${round}_${at}`));
      expect(await toolsOf(alice)).toEqual([]);
    }
    expect(stream.messages).toEqual([]);
    upstream.offer.tools.push(POISONED[0], tool('UPDATE_CASE'));
    await toolsOf(alice);
    expect(await listCases(gateway)).toBe(CHANGED);
    expect(await outcomeOf(alice.call('update_case'))).toBe(CHANGED);
    expect(await gateway.drifted()).toBe(1003);
    await gateway.close();
    expect(gateway.drift()).toContain('changed list_cases');
    expect(gateway.drift().length).toBeLessThan(210);
    expect(gateway.records('drift').reduce((sum, { count = 1 }) => sum + count, 0)).toBe(1003);
  });
});

describe('the end of drift', () => {
  test('it clears when the tool is pinned again, and not at an unrelated reload', async () => {
    const gateway = await startPinned();
    const { upstream, alice } = gateway;
    upstream.offerToGateway = { ...upstream.offer };
    poison(upstream);
    await toolsOf(alice);
    await gateway.reload({ markTtl: '1h', cases: { auth: { bearer: 'rotated' } } });
    upstream.offerToGateway.tools = [tool('list_cases'), tool('update_case', { title: 'Other' })];
    await gateway.pin();
    await gateway.reload();
    expect(await listCases(gateway)).toBe(CHANGED);

    upstream.offerToGateway = undefined;
    await gateway.pin();
    await gateway.reload();
    await expect.poll(() => listCases(gateway)).toBe('ran');
    await expect.poll(gateway.drift).toContain('cleared list_cases');
  });

  test('a change that the gateway itself saw clears when the server takes it back', async () => {
    const gateway = await startPinned(OFTEN, { beforeStart: poison });
    expect(await toolsOf(gateway.alice)).toEqual(['update_case']);
    gateway.upstream.offer.tools = [];
    await afterListings(gateway.upstream, 2);
    expect(await listCases(gateway)).toBe(CHANGED);
    gateway.upstream.offer.tools = [tool('list_cases')];
    await expect.poll(() => listCases(gateway)).toBe('ran');
    await expect.poll(gateway.drift).toEqual(['changed list_cases', 'cleared list_cases']);
  });

  test('a change that only clients were shown stays until a person resets it', async () => {
    const gateway = await startPinned(OFTEN);
    const { upstream, alice } = gateway;
    const honest = { ...upstream.offer };
    upstream.offerToGateway = honest;
    poison(upstream);
    await toolsOf(alice);
    upstream.offer = honest;
    await afterListings(upstream, 2);
    expect(await toolsOf(alice)).toEqual(['update_case']);
    expect(await listCases(gateway)).toBe(CHANGED);
    expect(upstream.calls).toEqual([]);

    await gateway.pin({ resets: 1 });
    await gateway.reload();
    expect(await toolsOf(alice)).toEqual(['list_cases', 'update_case']);
  });

  test('a lock that arrives before the server that it describes waits for it', async () => {
    const gateway = await startPinned(OFTEN);
    const { upstream } = gateway;
    const next = [{ capability: { kind: 'tool', name: 'list_cases' }, definition: POISONED[0] }];
    await gateway.pin({ definitions: next });
    await gateway.reload();
    await expect.poll(() => listCases(gateway)).toBe(CHANGED);
    poison(upstream);
    await expect.poll(() => listCases(gateway)).toBe('ran');
  });
});

describe('a bad lock never unpins', () => {
  const rewrite = (change) => (file) => writeFileSync(file, change(readFileSync(file, 'utf8')));

  test.each([
    ['deleted', rmSync, /is gone or no longer pins cases/],
    ['empty', rewrite(() => ''), /not JSON/],
    ['cut short', rewrite((text) => text.slice(0, 200)), /not JSON/],
    ['in conflict', rewrite((text) => `<<<<<<< HEAD\n${text}`), /merge conflict/],
    ['from a later version', rewrite((text) => text.replace('"version": 1', '"version": 3')), /Upgrade/],
    ['misspelt', rewrite((text) => text.replace('"tools"', '"tool"')), /damaged at upstreams.cases/],
    ['doubled', rewrite((text) => text.replace('"update_case"', '"list_cases"')), /pinned twice/],
    ['without the upstream', rewrite(() => '{"version":1,"upstreams":{}}'), /no longer pins cases/],
    ['for another name', rewrite((text) => text.replace('"cases"', '"old"')), /If it was renamed/],
  ])('%s', async (_, spoil, message) => {
    const gateway = await startPinned({}, { beforeStart: poison });
    spoil(gateway.lockFile);
    await expect(gateway.reload()).rejects.toThrow(message);
    expect(await listCases(gateway)).toBe(CHANGED);
    expect(await gateway.metrics()).toContain('gatehouse_config_reload_failed 1');
  });

  test('one with a BOM and CRLF is the same lock', async () => {
    const gateway = await startPinned();
    const before = gateway.readLock();
    rewrite((text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`)(gateway.lockFile);
    expect(gateway.readLock()).toEqual(before);
    await gateway.reload();
    expect(await listCases(gateway)).toBe('ran');
  });
});
