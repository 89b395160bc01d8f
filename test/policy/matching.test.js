import { describe, expect, test } from 'vitest';
import { ADMIN, startWithAdmin } from '../support/admin.js';
import { reasonOf } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';

const outcomeFor = async (gateway, claims) =>
  reasonOf(await (await gateway.as(claims)).call('list_cases')) ?? 'ran';

describe("a claim's path", () => {
  const NAME = 'kubernetes.io.namespace';
  const splits = (value) => [
    { [NAME]: value },
    { 'kubernetes.io': { namespace: value } },
    { kubernetes: { 'io.namespace': value } },
    { kubernetes: { io: { namespace: [value] } } },
  ];

  test.each([
    [
      'policy_denied',
      { rules: [...ADMIN.rules.slice(0, 3), { match: { claim: { [NAME]: 'banned' } }, deny: true }] },
    ],
    ['tool_denied', { guards: [{ match: { claim: { [NAME]: 'banned' } }, denyTools: '*' }] }],
  ])('gives %s under every split, whatever another reading says', async (reason, changes) => {
    const gateway = await startGateway(changes);
    const leftOut = { _claim_names: { 'kubernetes.io': 'elsewhere' } };
    for (const claims of [...splits('banned'), { [NAME]: 'fine', ...splits('banned')[1] }, leftOut])
      expect(await outcomeFor(gateway, { ...PEOPLE.bob, ...claims })).toBe(reason);
    expect(gateway.upstream.received).toEqual([]);
    expect(await outcomeFor(gateway, { ...PEOPLE.bob, ...splits('fine')[1] })).toBe('ran');
  });

  test('grants under every split, but not where two readings disagree', async () => {
    const gateway = await startGateway({ rules: [{ match: { claim: { [NAME]: 'ci' } }, role: 'reader' }] });
    for (const [one, other] of [
      ['ci', 'other'],
      ['other', 'ci'],
    ])
      expect(await outcomeFor(gateway, { sub: 'pod', ...splits(one)[0], ...splits(other)[1] })).toBe(
        'policy_denied',
      );
    expect(gateway.upstream.received).toEqual([]);
    for (const claims of [...splits('ci'), Object.assign({}, ...splits('ci'))])
      expect(await outcomeFor(gateway, { sub: 'pod', ...claims })).toBe('ran');
  });

  test("is read alike in an issuer's settings, where a token with two values is refused", async () => {
    const gateway = await startGateway(({ issuer }) => ({
      issuers: [{ issuer: issuer.url, claims: { domain: NAME }, requiredClaims: { [NAME]: 'acme.test' } }],
    }));
    const both = { sub: 'pod', ...splits('acme.test')[0], ...splits('other.test')[1] };
    expect(await outcomeFor(gateway, both)).toBe('invalid_token');
    expect(gateway.upstream.received).toEqual([]);
    for (const claims of splits('acme.test').slice(0, 3))
      expect(await outcomeFor(gateway, { sub: 'pod', ...claims })).toBe('ran');
  });
});

describe('a match by role', () => {
  const rules = [...ADMIN.rules, { match: { claim: { groups: 'editors' } }, role: 'editor' }];

  test('holds for those who have the role, or may have it', async () => {
    const gateway = await startWithAdmin({
      rules,
      guards: [{ match: { role: 'editor' }, denyTools: 'list_*' }],
    });
    for (const claims of [
      PEOPLE.alice,
      { ...PEOPLE.bob, groups: ['editors'] },
      { ...PEOPLE.bob, _claim_names: { groups: 'elsewhere' } },
      { ...PEOPLE.root, email: PEOPLE.alice.email, email_verified: false },
    ])
      expect(await outcomeFor(gateway, claims)).toBe('tool_denied');
    expect(gateway.upstream.received).toEqual([]);
    for (const claims of [PEOPLE.bob, PEOPLE.root]) expect(await outcomeFor(gateway, claims)).toBe('ran');
  });

  test('is not valid in a rule, nor for a role that does not exist', async () => {
    await expect(startGateway({ rules: [{ match: { role: 'reader' }, role: 'editor' }] })).rejects.toThrow(
      /unknown key "role"/,
    );
    await expect(startGateway({ guards: [{ match: { role: 'raeder' } }] })).rejects.toThrow(
      /no role "raeder"/,
    );
  });

  test("in a control outlasts a change of the role's name, by a reload or a restart", async () => {
    const gateway = await startWithAdmin();
    await gateway.admin.otto.control('out', { match: { role: 'editor' }, deny: true });
    const { editor, ...roles } = ADMIN.roles;
    const renamed = {
      roles: { ...roles, writer: editor },
      rules: ADMIN.rules.map((rule) => (rule.role === 'editor' ? { ...rule, role: 'writer' } : rule)),
    };
    await expect(gateway.reload(renamed)).rejects.toThrow(/a role that is removed or renamed: "out"/);
    expect(await outcomeFor(gateway, PEOPLE.alice)).toBe('policy_denied');

    await gateway.close();
    const restarted = await startWithAdmin(renamed, gateway);
    expect(await outcomeFor(restarted, PEOPLE.alice)).toBe('paused');
    expect(gateway.upstream.received).toEqual([]);
    expect((await restarted.admin.otto.lift('out')).status).toBe(204);
  });
});

describe('a slash inside a segment of a URI', () => {
  const profile = { 'user://{name}/profile': 'cases:read', 'case://secret': 'cases:write' };

  test('is data where no narrower entry is near', async () => {
    const resources = { ...profile, 'user://{name}/avatar': 'cases:read' };
    const guards = [{ allowResources: 'user://{name}/profile' }];
    const { bob, upstream } = await startGateway({ cases: { resources }, guards });
    const uris = ['team%2Fann', 'team%2fann', 'team%252Fann', 'ACME%5Cann'].map(
      (name) => `user://${name}/profile`,
    );
    for (const uri of uris) await bob.read(uri);
    expect(upstream.received.map(({ message }) => message.params.uri)).toEqual(uris);
  });

  test.each([
    ['user://team%2Fann/profile', { 'user://team/{+path}': 'cases:write' }],
    ['user://ann%2Fkeys%2Fx/profile', { 'user://{name}/keys': 'cases:write' }],
    ['user://root%2Fx/profile', { 'user://root': false }],
    ['user://..%2Fann/profile', {}],
    ['user://ann%3F%2Fx/profile', {}],
    ['file:///srv/hr%2Fpay', { 'file:///srv/{name}': 'cases:read' }],
  ])('is refused in %s beside %j', async (uri, more) => {
    const { bob, upstream } = await startGateway({ cases: { resources: { ...profile, ...more } } });
    expect((await bob.read(uri)).status).toBe(403);
    expect(upstream.received).toEqual([]);
  });
});
