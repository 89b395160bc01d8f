import { hash } from 'node:crypto';
import { readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { identityFrom } from '../../src/app/claims.ts';
import { compilePolicy } from '../../src/policy/compile/compile.ts';
import { PEOPLE, startGateway } from '../support/gateway.js';

const WIDER = { rules: [{ match: { domain: 'acme.test' }, role: 'admin' }] };
const fileOf = ({ dataDir }, { policy }) => join(dataDir, 'policies', `${policy}.json`);

test('a policy that is widened and put back leaves its records, and can be compiled again', async () => {
  const gateway = await startGateway({}, { guard: { denyTools: ['list_secrets'] } });
  await gateway.reload(WIDER);
  await gateway.bob.call('delete_case');
  await gateway.reload({});
  await expect(gateway.reload({ roles: 'not valid' })).rejects.toThrow('roles');

  const [start, widened, attempt, restored, ...others] = gateway.records('config', 'attempt');
  expect([start.reason, widened.reason, attempt.sub, restored.reason]).toEqual([
    'start',
    'reload',
    'bob',
    'reload',
  ]);
  expect([restored.policy, others]).toEqual([start.policy, []]);
  expect(readdirSync(join(gateway.dataDir, 'policies'))).toHaveLength(2);
  const rolesUnder = (record) => {
    const text = readFileSync(fileOf(gateway, record), 'utf8');
    expect(hash('sha256', text)).toBe(record.policy);
    const stored = JSON.parse(text);
    expect(stored.flags.denyTools).toEqual(['list_secrets']);
    const { policy, problems } = compilePolicy(stored);
    expect(problems.filter(({ warning }) => !warning)).toEqual([]);
    return policy.resolve(identityFrom(PEOPLE.bob, stored)).principal.roles;
  };
  expect([start, widened].map(rolesUnder)).toEqual([['reader'], ['admin']]);
});

test('a stored policy holds no secret, and only its owner reads it', async () => {
  const gateway = await startGateway(({ issuer, upstream }) => ({
    secret: 'hunter2'.repeat(5),
    issuers: [{ issuer: issuer.url, introspection: { clientId: 'gate', clientSecret: 'hunter2' } }],
    admin: { clients: 'console', signIn: { clientId: 'console', clientSecret: 'hunter2' } },
    approvals: { webhook: { url: `${upstream.url}/hunter2`, secret: 'hunter2'.repeat(3) } },
    cases: {
      url: `${upstream.url}?key=hunter2`,
      auth: { bearer: 'hunter2', headers: { 'x-key': 'hunter2' } },
    },
  }));
  const file = fileOf(gateway, gateway.records('config')[0]);
  expect(readFileSync(file, 'utf8')).not.toContain('hunter2');
  expect(statSync(file).mode & 0o077).toBe(0);
});

test('no call runs under a policy that could not be stored', async () => {
  const gateway = await startGateway();
  const [folder, aside] = ['policies', 'aside'].map((name) => join(gateway.dataDir, name));
  renameSync(folder, aside);
  writeFileSync(folder, 'a file where the folder should be');
  await gateway.reload(WIDER);
  expect((await gateway.bob.call('delete_case')).status).toBe(503);
  expect(gateway.upstream.calls).toEqual([]);

  rmSync(folder);
  renameSync(aside, folder);
  await expect.poll(async () => (await gateway.bob.call('delete_case')).status).toBe(200);
  expect(gateway.records('config', 'attempt').map(({ event }) => event)).toEqual([
    'config',
    'config',
    'attempt',
  ]);
});
