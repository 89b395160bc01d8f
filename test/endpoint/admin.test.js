import { expect, test } from 'vitest';
import { diagnose } from '../../src/cli/doctor/diagnose.ts';
import { loadConfigFile } from '../../src/config/load.ts';
import { TOKEN } from '../scan/samples.js';
import { ADMIN, withAdmin } from '../support/admin.js';
import { runCli, writeConfig } from '../support/cli.js';
import { PEOPLE } from '../support/gateway.js';
import { freePort } from '../support/servers.js';
import { startEndpoint, startMember, textOf, tool } from './world.js';

async function startFiles(top) {
  const files = await startMember('files', { tools: [tool('read_text'), tool('write'), tool('erase')] });
  const tools = {
    read_text: { permission: 'cases:read', as: 'read' },
    write: { permission: 'cases:write', as: 'save' },
    erase: { permission: 'cases:write', approval: true },
  };
  const upstreams = { files: { url: files.url, path: false, tools, prompts: { triage: 'cases:read' } } };
  return Object.assign(await withAdmin(await startEndpoint(upstreams, { ...ADMIN, ...top })), { files });
}

test('explain takes an endpoint and the name that its clients see, and answers as the gate does', async () => {
  const gateway = await startFiles({ guards: [{ budgets: [{ calls: 1, per: 'session' }] }] });
  const { vera } = gateway.admin;
  const explain = (capability) =>
    vera.post('/explain', { claims: PEOPLE.bob, call: { upstream: 'all', capability } });
  expect((await vera.get('/me')).json.endpoints).toEqual(['all']);
  expect((await explain('files_read')).json.call).toMatchObject({
    outcome: 'allowed',
    endpoint: 'all',
    calledAs: 'files_read',
    upstream: 'files',
    capability: 'read_text',
  });

  const bob = await gateway.bob.inSession();
  const { call } = (await explain('files_save')).json;
  expect(call.outcome).toBe('refused');
  expect((await bob.call('files_save')).text).toContain(call.message);
  const unknown = await explain('nobody_has_this');
  expect([unknown.status, unknown.json.problems[0].path]).toEqual([400, 'call.capability']);
  expect(gateway.files.got('tools/call')).toEqual([]);

  await bob.call('files_read');
  await expect.poll(async () => (await explain('files_read')).json.call.reason).toBe('budget_exhausted');
});

test("decisions, a run's calls and approvals show the endpoint and the name called", async () => {
  const { alice, admin } = await startFiles();
  const erasing = (await alice.inSession()).call('files_erase');
  const held = await admin.lena.held();
  const names = { endpoint: 'all', calledAs: 'files_erase', capability: 'erase' };
  expect(held).toMatchObject({ ...names, upstream: 'files' });
  await admin.lena.approve(held);
  expect(textOf(await erasing)).toBe('files erase');

  const [decision] = await admin.vera.waitFor('/decisions?search=files_erase');
  expect(decision).toMatchObject({ ...names, upstream: 'files' });
  expect(await admin.vera.waitFor(`/runs/${decision.run}/calls`)).toMatchObject([
    { ...names, member: 'files' },
  ]);
});

test("a caller's own decisions do not tell a forbidden name from one that no member has", async () => {
  const { bob, admin } = await startFiles();
  const session = await bob.inSession();
  await session.call('files_save');
  await session.call('nobody_has_this');
  const shown = (await admin.bob.waitFor('/decisions', 2)).map(
    ({ id: _id, at: _at, turn: _turn, callId: _callId, ...rest }) => rest,
  );
  expect(shown[1]).toEqual({ ...shown[0], capability: 'files_save' });
  expect(shown[0]).toMatchObject({ upstream: 'all', capability: 'nobody_has_this' });
});

test('audit search finds a call by either name, and does not take a scan for a call', async () => {
  const gateway = await startFiles({ guards: [{ scan: [{ find: 'secrets' }] }] });
  gateway.files.on['completion/complete'] = ({ result }) => result({ completion: { values: [TOKEN] } });
  const bob = await gateway.bob.inSession();
  await bob.call('files_read');
  await bob.ask('completion/complete', {
    ref: { type: 'ref/prompt', name: 'files_triage' },
    argument: { name: 'id', value: '' },
  });
  await gateway.close();
  expect(gateway.records('scan')).toHaveLength(1);

  const search = ['audit', 'search', '--data-dir', gateway.dataDir, '--format', 'jsonl', '--capability'];
  const found = await Promise.all(
    ['files_read', 'files_*', 'read_text', '*'].map((name) => runCli([...search, name])),
  );
  for (const { stdout } of found)
    expect(JSON.parse(stdout)).toMatchObject({
      outcome: 'success',
      capability: 'read_text',
      calledAs: 'files_read',
    });
});

test('doctor checks an endpoint, and a member that has no URL of its own', async () => {
  const port = await freePort();
  const publicUrl = `http://127.0.0.1:${port}`;
  const { config, bob, files } = await startFiles({ publicUrl, listen: { port } });
  const { sections } = await diagnose(loadConfigFile(writeConfig(config)), bob.token);
  const findings = sections.flatMap((section) => section.findings);
  expect(findings.filter(({ status }) => status === 'fail')).toEqual([]);
  expect(findings).toContainEqual(expect.objectContaining({ check: 'challenge of all', status: 'pass' }));
  expect(sections.map(({ subject }) => subject)).toContainEqual(
    expect.stringMatching(/^token at endpoint all/),
  );
  expect(files.got('tools/list')).not.toEqual([]);
});
