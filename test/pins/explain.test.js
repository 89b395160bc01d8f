import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { ADMIN, withAdmin } from '../support/admin.js';
import { runCli } from '../support/cli.js';
import { PEOPLE } from '../support/gateway.js';
import { outcomeOf, skill, startCatalogue, startPinned, tool } from './catalogue.js';

const withView = (name) => tool(name, { _meta: { ui: { resourceUri: `ui://${name}` } } });
const resources = { 'skill://*': 'cases:read', 'skill://pay/SKILL.md': 'cases:write' };

async function start(beforeStart) {
  const upstream = await startCatalogue({
    tools: [
      withView('list_cases'),
      withView('update_case'),
      tool('list_reworded'),
      tool('list_reshaped'),
      tool('list_twin'),
    ],
    skills: ['pay', 'pdf'].map((name) =>
      skill(`skill://${name}`, { 'SKILL.md': 'anything', 'a.md': 'anything' }),
    ),
    files: {},
  });
  const tools = { 'list_*': 'cases:read', list_twin: 'cases:read', update_case: 'cases:write' };
  return startPinned(
    { ...ADMIN, cases: { tools, resources, onDrift: 'show-pinned' } },
    { upstream, beforeStart },
  );
}

const use = (caller, label) =>
  outcomeOf(
    label.startsWith('resource:') ? caller.read(label.slice('resource:'.length)) : caller.call(label),
  );

test('the admin API explains views, skills and drift as the gate answers them', async () => {
  const gateway = await withAdmin(
    await start(({ offer: { tools } }) => {
      tools[2].description = 'Other words';
      tools[3].inputSchema.required = [];
      tools.push(tool('list_new'), tool('LIST_TWIN'));
    }),
  );
  const { bob, admin } = gateway;
  const expected = {
    list_reworded: 'ran',
    list_reshaped: 'definition_changed',
    list_twin: 'definition_changed',
    list_new: 'policy_denied',
    'resource:ui://list_cases': 'ran',
    'resource:ui://update_case': 'policy_denied',
    'resource:skill://pdf/a.md': 'ran',
    'resource:skill://pdf/b.md': 'policy_denied',
    'resource:skill://pay/a.md': 'policy_denied',
  };
  for (const [capability, outcome] of Object.entries(expected)) {
    const { call } = (await admin.vera.post('/explain', { claims: PEOPLE.bob, call: { capability } })).json;
    expect([capability, await use(bob, capability), call.outcome]).toEqual([
      capability,
      outcome,
      outcome === 'ran' ? 'allowed' : 'refused',
    ]);
  }
  expect((await admin.vera.items('/drift')).map(({ capability, refused }) => [capability, refused])).toEqual([
    ['list_reworded', false],
    ['list_reshaped', true],
    ['list_new', true],
    ['LIST_TWIN', true],
  ]);
  expect(await admin.vera.items('/access?search=twin')).toMatchObject([{ drifted: true }]);
});

test('the explain command goes by the views and manifests in the lock', async () => {
  const cwd = dirname((await start()).lockFile);
  const explain = async (...args) =>
    (await runCli(['explain', ...args, '--claims', JSON.stringify(PEOPLE.bob)], { cwd })).stdout;
  const [all, view, unlisted] = await Promise.all([
    explain(),
    explain('resource:ui://list_cases'),
    explain('resource:skill://pdf/b.md'),
  ]);
  expect(all).toContain('ui://list_cases');
  expect(all).not.toMatch(/ui:\/\/update_case|skill:\/\/pay/);
  expect(view).toMatch(/allowed[^]*list_\* needs cases:read/);
  expect(unlisted).toContain('not in the lock file');
});
