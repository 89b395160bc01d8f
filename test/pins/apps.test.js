import { expect, test } from 'vitest';
import { asAppsHost, outcomeOf, startCatalogue, startPinned, tool } from './catalogue.js';

const withView = (name, resourceUri, more) => tool(name, { _meta: { ui: { resourceUri } }, ...more });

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
