import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { PEOPLE } from '../support/gateway.js';
import { ANY, behindOneUrl, startEndpoint, startMember, textOf, tool } from './world.js';

const NAMES = ['c', 'b_c', 'get', 'get_all', 'x.y', 'Get'];
const MEMBERS = ['a', 'a_b', 'z'];
const entry = fc.constantFrom('cases:read', 'cases:write', false, {
  permission: 'cases:read',
  when: 'false',
});
const member = fc.record({
  offers: fc.subarray(NAMES),
  prefix: fc.constantFrom(undefined, undefined, '', 'p-'),
  tools: fc.dictionary(fc.constantFrom(...NAMES, '*', 'get*'), entry, { noNullPrototype: true }),
});
const guard = fc.record({ upstreams: fc.subarray(MEMBERS, { minLength: 1 }), denyTools: fc.subarray(NAMES) });

/** Each tool's description says whose it is, so that the test needs no model of the naming. */
const idOf = (upstream, name) => `${upstream} ${name}`;

test('a tool is listed and callable through an endpoint exactly when it is on its own path, and reaches only its owner', async () => {
  const servers = await Promise.all(MEMBERS.map((name) => startMember(name)));
  const gateway = await startEndpoint({ a: { url: servers[0].url, tools: ANY } });
  const seen = { loaded: 0, called: 0 };

  async function compare(person, members) {
    const endpoint = await gateway[person].inSession();
    const listed = new Map(
      (await endpoint.ask('tools/list')).json?.result?.tools.map((each) => [each.description, each.name]),
    );
    expect(new Set(listed.values()).size).toBe(listed.size);
    for (const [at, upstream] of MEMBERS.entries()) {
      const direct = await (await gateway.as(PEOPLE[person], `/${upstream}/mcp`)).inSession();
      const own = (await direct.ask('tools/list')).json.result?.tools.map(({ name }) => name) ?? [];
      for (const name of members[at].offers) {
        const publicName = listed.get(idOf(upstream, name));
        const plain = (members[at].prefix ?? `${upstream}_`) + name;
        if (publicName === undefined && own.includes(name)) {
          // Only a name that a pattern declares can lose its place, and only to another tool.
          expect(Object.hasOwn(members[at].tools, name)).toBe(false);
          const before = gateway.records('attempt', 'denied').length;
          await endpoint.call(plain);
          const record = gateway.records('attempt', 'denied')[before];
          expect(idOf(record.upstream, record.capability)).not.toBe(idOf(upstream, name));
          expect(record.reason).not.toBe('undeclared_capability');
          continue;
        }
        expect(publicName !== undefined).toBe(own.includes(name));
        const expected = reasonOf(await direct.call(name));
        const counts = servers.map(({ calls }) => calls.length);
        const answer = await endpoint.call(publicName ?? plain);
        const reached = MEMBERS.flatMap((each, index) =>
          servers[index].calls.slice(counts[index]).map(({ message }) => idOf(each, message.params.name)),
        );
        if (publicName === undefined) {
          expect(reached).not.toContain(idOf(upstream, name));
          continue;
        }
        expect([reasonOf(answer), reached]).toEqual([expected, expected ? [] : [idOf(upstream, name)]]);
        if (!expected) expect(textOf(answer)).toBe(idOf(upstream, name));
        seen.called++;
      }
    }
  }

  let round = 0;
  const property = fc.asyncProperty(fc.tuple(member, member, member), guard, async (members, drawn) => {
    const upstreams = {};
    for (const [at, name] of MEMBERS.entries()) {
      const { offers, ...settings } = members[at];
      servers[at].offers.tools = offers.map((each) => tool(each, { description: idOf(name, each) }));
      // Another URL is another server, so no list of an earlier round is kept.
      upstreams[name] = { url: `${servers[at].url}?round=${++round}`, ...settings };
      for (const server of servers) server.received.length = 0;
    }
    const refusal = await gateway.reload(behindOneUrl(upstreams, { guards: [{ ...drawn }] })).then(
      () => {},
      (error) => error,
    );
    if (refusal) {
      expect(refusal.message).toMatch(/would both be|a name can fit both/);
      return;
    }
    seen.loaded++;
    for (const person of ['alice', 'bob']) await compare(person, members);
  });
  const { FUZZ_SEED = 1 } = process.env;
  await fc.assert(property, { numRuns: 40, seed: Number(FUZZ_SEED), endOnFailure: true });
  expect(seen.loaded).toBeGreaterThan(20);
  expect(seen.called).toBeGreaterThan(50);
});
