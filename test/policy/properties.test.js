import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { configSchema } from '../../src/config/schema.ts';
import { readingsOfClaim } from '../../src/core/claim-path.ts';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { Refusal } from '../../src/core/refusal.ts';
import { filterMessage } from '../../src/gate/filter/filter.ts';
import { authorize } from '../../src/policy/evaluate/authorize.ts';
import { LISTS } from '../../src/mcp/vocabulary.ts';
import { compileExtraGuard, compilePolicy } from '../../src/policy/compile/compile.ts';
import { evaluate } from '../../src/policy/evaluate/evaluate.ts';
import { controlOptions } from '../../src/policy/options.ts';
import { holds } from '../support/properties.js';

const ISSUER = 'https://auth.test';
const oneOf = (...choices) => fc.constantFrom(...choices);
const some = (choices, minLength = 0) => fc.subarray(choices, { minLength });
const partial = (model) => fc.record(model, { requiredKeys: [], noNullPrototype: true });

const NAMES = ['get_a', 'GET_A', 'get_b', 'put_a', 'put'];
const NAME_KEYS = [...NAMES, '*', 'get_*', '*_a', 'g*t*b', 'PUT*'];
const URIS = ['d://h/a', 'd://h/A', 'd://h/b', 'd://h/a/b', 'd://h/a?x', 'd://h/a%2Fb'];
const URI_KEYS = ['d://h/a', 'd://h/b', 'd://h/{x}', 'd://h/{+x}', 'd://h/a/{x}', 'd://*'];
const OFFERED = { tool: NAMES, prompt: NAMES, resource: URIS };
const CAPABILITIES = Object.entries(OFFERED).flatMap(([kind, names]) =>
  names.map((name) => ({ kind, name })),
);
const PERMISSIONS = ['p', 'q', 'r'];

const match = partial({
  sub: oneOf('u', 'v'),
  domain: oneOf('a.test', 'B.test'),
  client: oneOf('c', 'd'),
  claim: oneOf({ groups: 'g' }, { groups: ['g', 'h'] }),
  tokenId: oneOf('t1', 't2'),
}).filter((each) => Object.keys(each).length > 0);
const guardMatch = fc.oneof(
  match,
  partial({ sub: oneOf('u', 'v') }).chain((rest) =>
    oneOf({ ...rest, role: 'one' }, { ...rest, role: 'two' }),
  ),
);
const rule = fc
  .tuple(
    match,
    oneOf({ role: 'one' }, { role: 'one' }, { role: 'two' }, { role: ['one', 'two'] }, { deny: true }),
  )
  .map(([each, effect]) => ({ match: each, ...effect }));
const approvers = some(['self', 'p', 'q'], 1);
const entry = fc
  .tuple(oneOf(...PERMISSIONS), partial({ approval: fc.boolean(), approvers }))
  .map(([permission, rest]) => ({ permission, ...rest }));
const entries = (keys) =>
  fc.dictionary(oneOf(...keys), fc.oneof({ arbitrary: entry, weight: 6 }, fc.constant(false)), {
    maxKeys: 4,
    noNullPrototype: true,
  });
/** Any allow list closes every kind, so most guards must have none. */
const seldom = (list) => fc.oneof(fc.constant(undefined), list);
const guard = partial({
  match: guardMatch,
  allowTools: seldom(some(NAME_KEYS)),
  allowPrompts: seldom(some(NAME_KEYS)),
  allowResources: seldom(some(URI_KEYS)),
  denyTools: fc.subarray(NAME_KEYS, { maxLength: 1 }),
  denyPrompts: fc.subarray(NAME_KEYS, { maxLength: 1 }),
  denyResources: fc.subarray(URI_KEYS, { maxLength: 1 }),
  requireApproval: some(NAME_KEYS),
  approvers,
  conditions: oneOf([], [{ when: 'args.n < 5' }], [{ tools: 'get_*', when: 'args.absent == 1' }]),
  budgets: fc.array(fc.record({ calls: fc.nat(3), per: oneOf('session', '1h') }, { noNullPrototype: true }), {
    maxLength: 2,
  }),
});
const policies = fc.record({
  roles: fc.record({ one: some(PERMISSIONS, 1), two: some([...PERMISSIONS, '*']) }),
  rules: fc
    .array(rule, { maxLength: 3 })
    .map((rules) => [{ match: { issuer: ISSUER }, role: 'one' }, ...rules]),
  guards: fc.array(guard, { maxLength: 2 }),
  declared: fc.record({
    tools: entries(NAME_KEYS),
    prompts: entries(NAME_KEYS),
    resources: entries(URI_KEYS),
  }),
});
const identities = fc
  .record({
    sub: oneOf('u', 'v'),
    domain: oneOf('a.test', 'b.test', undefined),
    verified: fc.boolean(),
    client: oneOf('c', 'd', undefined),
    tokenId: oneOf('t1', 't2'),
    groups: some(['g', 'h']),
    overage: oneOf([], [], ['groups']),
  })
  .map(({ domain, verified, groups, ...rest }) => ({
    ...rest,
    issuer: ISSUER,
    domain: verified ? domain : undefined,
    unverified: { domain },
    claims: { groups },
    scopes: [],
  }));

function compile({ declared, ...rest }) {
  const upstreams = { u: { url: 'http://127.0.0.1/mcp', ...declared } };
  return compilePolicy(
    configSchema.parse({
      publicUrl: 'https://mcp.test',
      admin: { clients: 'console' },
      issuers: [{ issuer: ISSUER }],
      upstreams,
      ...rest,
    }),
  ).policy;
}

const permitted = (access, kind, name) =>
  !(authorize(access, [{ kind, name }], undefined) instanceof Refusal);

test('a capability is listed exactly when the permission check lets it be called', () =>
  holds([policies, identities], (options, identity) => {
    const access = compile(options).accessOf(identity, 'u');
    for (const { member, nameMember, kind } of LISTS.filter(({ template }) => !template)) {
      const offered = OFFERED[kind];
      const answer = {
        jsonrpc: '2.0',
        id: 1,
        result: { [member]: offered.map((name) => ({ [nameMember]: name })) },
      };
      const { bytes } = runAtOnce(filterMessage(Buffer.from(JSON.stringify(answer)), { access, route: {} }));
      expect(JSON.parse(bytes).result[member].map((each) => each[nameMember])).toEqual(
        offered.filter((name) => permitted(access, kind, name)),
      );
    }
  }));

test('roles, guards and prompts come out as a plain reading of the file says', () =>
  holds(
    [policies, identities],
    (options, identity) => {
      const fits = ({ sub, domain, client, claim, tokenId }, narrows) =>
        (!sub || sub === identity.sub) &&
        (!tokenId || tokenId === identity.tokenId) &&
        (!domain || domain.toLowerCase() === (narrows ? identity.unverified : identity).domain) &&
        (!client || client === identity.client || (narrows && !identity.client)) &&
        (!claim ||
          [claim.groups].flat().some((group) => identity.claims.groups.includes(group)) ||
          (narrows && identity.overage.length > 0));
      const rolesIf = (narrows) =>
        options.rules.flatMap((each) => (each.role && fits(each.match, narrows) ? each.role : []));
      const denied = options.rules.some((each) => each.deny && fits(each.match, true));
      const roles = denied ? [] : [...new Set(rolesIf(false))].sort();
      const can = (permission) =>
        roles.some((role) => options.roles[role].includes(permission) || options.roles[role].includes('*'));
      const guards = options.guards.filter(
        ({ match: each = {} }) => fits(each, true) && (!each.role || rolesIf(true).includes(each.role)),
      );

      const access = compile(options).accessOf(identity, 'u');
      expect(access.principal.roles).toEqual(roles);
      expect(access.guards).toHaveLength(guards.length);
      for (const name of NAMES) {
        const isNamed = (key, flags = 'i') => new RegExp(`^${key.replaceAll('*', '.*')}$`, flags).test(name);
        const matched = (flags) =>
          Object.entries(options.declared.prompts).filter(([key]) => isNamed(key, flags));
        const leaves = ({ allowTools, allowPrompts, allowResources, denyPrompts = [] }) =>
          !denyPrompts.some((key) => isNamed(key)) &&
          (allowPrompts ? allowPrompts.some((key) => isNamed(key)) : !allowTools && !allowResources);
        expect(permitted(access, 'prompt', name)).toBe(
          matched('').length > 0 &&
            matched('i').every(([, each]) => each && can(each.permission)) &&
            guards.every(leaves),
        );
      }
    },
    600,
  ));

test('a kind that is not advertised has nothing that can be used, and equal views show the same', () =>
  holds([policies, identities, policies, identities], (one, first, other, second) => {
    const accesses = [
      compile(one).accessOf(first, 'u'),
      compile(one).accessOf(second, 'u'),
      compile({ ...one, guards: other.guards }).accessOf(first, 'u'),
    ];
    for (const [kind, names] of Object.entries(OFFERED)) {
      const byView = new Map();
      for (const access of accesses) {
        const shown = names.filter((name) => permitted(access, kind, name));
        if (!access.kinds.includes(kind)) expect(shown).toEqual([]);
        expect(shown).toEqual(byView.getOrInsert(access.viewOf(kind), shown));
      }
    }
  }));

test('a deny list takes away just what false would hide, and a control that denies what a deny rule would', () =>
  holds([policies, identities, oneOf(...URI_KEYS), match], (options, identity, key, whom) => {
    const usable = (policy) =>
      CAPABILITIES.filter(
        ({ kind, name }) => name !== 'd://h/a%2Fb' && permitted(policy.accessOf(identity, 'u'), kind, name),
      );
    const policy = compile(options);
    const under = (control) =>
      policy.narrowedBy([compileExtraGuard(policy, controlOptions.parse(control), ['controls', 'c']).guard]);
    const resources = { ...options.declared.resources, [key]: false };
    expect(usable(under({ denyResources: key }))).toEqual(
      usable(compile({ ...options, declared: { ...options.declared, resources } })),
    );
    expect(usable(under({ match: whom, deny: true }))).toEqual(
      usable(compile({ ...options, rules: [...options.rules, { match: whom, deny: true }] })),
    );
  }));

test("every split of a claim's name is read, once", () => {
  const key = fc.string({ unit: oneOf('a', 'b', '.'), maxLength: 3 });
  const { tree } = fc.letrec((tie) => ({
    tree: fc.dictionary(key, fc.oneof({ maxDepth: 3 }, fc.nat(), tie('tree')), { maxKeys: 4 }),
  }));
  const leavesOf = (node, prefix) =>
    Object.entries(node).flatMap(([name, value]) => [
      [prefix + name, value],
      ...(typeof value === 'object' ? leavesOf(value, `${prefix}${name}.`) : []),
    ]);
  return holds([tree], (claims) => {
    for (const [name, found] of Map.groupBy(leavesOf(claims, ''), ([path]) => path)) {
      const readings = readingsOfClaim(claims, name);
      expect(readings).toHaveLength(found.length);
      for (const [, value] of found) expect(readings).toContain(value);
    }
  });
});

test('a new token shares the resolved principal of the last only if nothing about it differs', () => {
  const rules = [
    { match: { claim: { groups: 'g' } }, role: 'one' },
    { match: { claim: { groups: 'h' } }, role: 'two' },
  ];
  const guards = [{ match: { claim: { team: 'x' } } }, { match: { claim: { team: 'y' } } }];
  const policy = compile({
    roles: { one: ['p'], two: ['q'] },
    rules,
    guards,
    declared: { tools: { a: 'p' } },
  });
  const claims = { groups: 'g', team: 'x' };
  const resolvedWith = (change) =>
    policy.resolve({
      issuer: ISSUER,
      sub: 'u',
      scopes: [],
      claims,
      unverified: {},
      overage: [],
      ...change,
    });
  const changes = [
    ...['issuer', 'sub', 'email', 'domain', 'client'].map((field) => ({ [field]: 'other' })),
    { scopes: ['write'] },
    { claims: { ...claims, groups: 'h' } },
    { claims: { ...claims, team: 'y' } },
  ];
  for (const change of changes) {
    const last = resolvedWith({});
    expect(resolvedWith({ claims: { ...claims, jti: 'new' } })).toBe(last);
    expect(resolvedWith(change)).not.toBe(last);
  }
});

test('a token stands where it would alone, whatever tokens of that person came before', () => {
  const token = fc
    .tuple(identities, some(['read', 'write']), oneOf('u@a.test', undefined))
    .map(([identity, scopes, email]) => ({ ...identity, sub: 'u', scopes, email }));
  const regrouped = fc.tuple(some(['g', 'h']), oneOf([], ['groups']), oneOf('a.test', 'b.test'));
  const described = ({ principal: { can, ...principal }, granting, denying, guards }) => [
    principal,
    PERMISSIONS.filter(can),
    [granting, denying, guards].map((list) => list.map(({ path }) => path)),
  ];
  return holds(
    [policies, fc.array(token, { maxLength: 4 }), fc.array(regrouped)],
    (options, tokens, changes) => {
      const policy = compile(options);
      for (const each of tokens) {
        for (const [groups, overage, domain] of changes.slice(0, 4)) {
          const identity = { ...each, claims: { groups }, overage, unverified: { domain } };
          expect(described(policy.resolve(identity))).toEqual(described(compile(options).resolve(identity)));
        }
      }
    },
    200,
  );
});

test('the order of rules, entries and guards never matters', () =>
  holds([policies, identities], (options, identity) => {
    const declared = Object.fromEntries(
      Object.entries(options.declared).map(([kind, each]) => [
        kind,
        Object.fromEntries(Object.entries(each).reverse()),
      ]),
    );
    const reversed = {
      ...options,
      declared,
      rules: options.rules.toReversed(),
      guards: options.guards.toReversed(),
    };
    const [a, b] = [options, reversed].map((each) => compile(each).accessOf(identity, 'u'));
    for (const name of NAMES) expect(permitted(a, 'tool', name)).toBe(permitted(b, 'tool', name));
    for (const uri of URIS) expect(permitted(a, 'resource', uri)).toBe(permitted(b, 'resource', uri));
  }));

test('a further guard, flag or control never allows, or makes cheaper, what was refused or costly before', () =>
  holds(
    [
      policies,
      identities,
      guard,
      oneOf('guards', 'flags', 'controls'),
      partial({ paused: fc.boolean() }),
      fc.nat(9),
    ],
    (options, identity, extra, origin, halt, n) => {
      const before = compile(options);
      const after =
        origin === 'guards'
          ? compile({ ...options, guards: [extra, ...options.guards] })
          : before.narrowedBy([
              compileExtraGuard(before, controlOptions.parse({ ...extra, ...halt }), [origin]).guard,
            ]);
      for (const capability of CAPABILITIES) {
        const [old, now] = [before, after].map((policy) => {
          const access = policy.accessOf(identity, 'u');
          const requirement = access.permit(capability);
          return requirement instanceof Refusal
            ? requirement
            : evaluate({ access, capability, requirement, args: { n } }, new Set());
        });
        if (old instanceof Refusal) expect(now).toBeInstanceOf(Refusal);
        if (now instanceof Refusal) continue;
        expect(now.approvers).toEqual(expect.arrayContaining(old.approvers));
        for (const { key, calls } of old.budgets)
          expect(now.budgets.find((each) => each.key === key).calls).toBeLessThanOrEqual(calls);
      }
    },
    600,
  ));
