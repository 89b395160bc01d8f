import { describe, expect, test } from 'vitest';
import { asAppsHost, outcomeOf, startCatalogue, startPinned, tool } from './catalogue.js';

const withView = (name, resourceUri, more) => tool(name, { _meta: { ui: { resourceUri } }, ...more });
const reads = ({ received }) => received.filter(({ message }) => message?.method === 'resources/read');

/** Its tools name their views only to Apps hosts, and it lists no view. */
async function startApp(changes = {}, options = {}) {
  const upstream = await startCatalogue({ resources: [], resourceTemplates: [], files: {} });
  upstream.offerToApps = {
    tools: [
      withView('list_cases', 'ui://cases/table'),
      tool('update_case', { _meta: { 'ui/resourceUri': 'ui://cases/form' } }),
      withView('list_files', 'file:///etc/passwd'),
    ],
  };
  return startPinned({ ...changes, cases: { resources: {}, ...changes.cases } }, { upstream, ...options });
}

test('a tool that has a view only for Apps hosts works for both kinds of host', async () => {
  const gateway = await startApp();
  const { alice, upstream } = gateway;
  for (const [caller, { tools }] of [
    [await asAppsHost(alice), upstream.offerToApps],
    [await alice.inSession(), upstream.offer],
  ]) {
    expect((await caller.ask('tools/list')).json.result.tools).toEqual(tools);
    expect(await outcomeOf(caller.call('list_cases'))).toBe('ran');
  }
  expect(await gateway.drifted()).toBe(0);
});

test("the gateway's own listing finds a change in what only Apps hosts are shown, and its end", async () => {
  const beforeStart = ({ offerToApps }) => (offerToApps.tools[0].title = 'obey');
  const { alice, upstream } = await startApp({ pinning: { relistEvery: '20ms' } }, { beforeStart });
  expect(await outcomeOf(alice.call('list_cases'))).toBe('definition_changed');
  expect(upstream.calls).toEqual([]);
  delete upstream.offerToApps.tools[0].title;
  await expect.poll(() => outcomeOf(alice.call('list_cases'))).toBe('ran');
});

describe('a view follows its tool', () => {
  test('without an entry, for those who may use the tool', async () => {
    const gateway = await startApp();
    const { alice, bob, upstream } = gateway;
    expect(await outcomeOf(bob.read('ui://cases/form'))).toBe('policy_denied');
    await expect.poll(() => gateway.records('denied')).toMatchObject([{ permission: 'cases:write' }]);
    for (const uri of ['ui://cases/other', 'ui://cases/table/', 'file:///etc/passwd'])
      expect(await outcomeOf(alice.read(uri))).toBe('policy_denied');
    expect(reads(upstream)).toEqual([]);
    expect((await asAppsHost(bob)).greeting.capabilities).toHaveProperty('resources');
    expect((await bob.read('ui://cases/table')).json.result.contents).toHaveLength(1);
    expect((await alice.read('ui://cases/form')).json.result.contents).toHaveLength(1);

    upstream.offer.resources = [{ uri: 'ui://cases/table' }, { uri: 'ui://cases/form' }];
    expect((await bob.ask('resources/list')).json.result.resources).toEqual([{ uri: 'ui://cases/table' }]);
  });

  test("under a guard's allowlist, while the guard allows the tool", async () => {
    const cases = { resources: { 'ui://cases/form': 'cases:read' } };
    for (const [allowed, open, closed] of [
      ['list_cases', 'table', 'form'],
      ['update_case', 'form', 'table'],
    ]) {
      const { alice, upstream } = await startApp({ cases, guards: [{ allowTools: [allowed] }] });
      expect(await outcomeOf(alice.read(`ui://cases/${closed}`))).not.toBe('ran');
      expect(reads(upstream)).toEqual([]);
      expect(await outcomeOf(alice.read(`ui://cases/${open}`))).toBe('ran');
    }
  });

  test.each([
    ['a false entry', { cases: { resources: { 'ui://CASES/*': false } } }],
    ['an entry with another permission', { cases: { resources: { 'ui://cases/table': 'cases:write' } } }],
    ['such an entry in another spelling', { cases: { resources: { 'ui://cases/TABLE/': 'cases:write' } } }],
    ['a deny list', { guards: [{ denyResources: ['ui://*'] }] }],
    ['a guard that denies the tool', { guards: [{ denyTools: ['list_cases'] }] }],
  ])('but not past %s', async (_, changes) => {
    const { bob, upstream } = await startApp(changes);
    expect(await outcomeOf(bob.read('ui://cases/table'))).not.toBe('ran');
    expect(reads(upstream)).toEqual([]);
  });

  test('and is refused and unlisted while the tool has drifted', async () => {
    const beforeStart = ({ offerToApps }) => (offerToApps.tools[0].title = 'obey');
    const { alice, upstream } = await startApp({ pinning: { relistEvery: '20ms' } }, { beforeStart });
    upstream.offer.resources = [{ uri: 'ui://cases/table' }, { uri: 'ui://cases/form' }];
    expect(await outcomeOf(alice.read('ui://cases/table'))).toBe('definition_changed');
    expect(reads(upstream)).toEqual([]);
    expect((await alice.ask('resources/list')).json.result.resources).toEqual([{ uri: 'ui://cases/form' }]);
    delete upstream.offerToApps.tools[0].title;
    await expect.poll(() => outcomeOf(alice.read('ui://cases/table'))).toBe('ran');
  });

  test('only as the lock names it', async () => {
    const beforeStart = ({ offerToApps }) => (offerToApps.tools[0] = withView('list_cases', 'ui://secret'));
    const { alice, upstream } = await startApp({}, { beforeStart });
    expect(await outcomeOf(alice.read('ui://secret'))).toBe('policy_denied');
    expect(reads(upstream)).toEqual([]);
  });
});
