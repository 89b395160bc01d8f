import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { createGatehouse } from '../../src/app.ts';
import { entryFor, parseCallerFile } from '../../src/upstream/credentials/caller-file.ts';
import { reasonOf } from '../support/caller.js';
import { writeConfig } from '../support/cli.js';
import { baseConfig, handleOn, PEOPLE, startGateway, surroundings } from '../support/gateway.js';
import { atEnd, scratchFolder } from '../support/servers.js';
import { authorizationOf, movableClock, upstreamOf, writtenBy } from './fixtures.js';

const ISSUER = 'https://auth.acme.test';
const parse = (text) => parseCallerFile(text, (secret) => secret);

async function start(callers, { header, prepare, ...auth } = {}) {
  const [world, clock, folder] = [await surroundings(), movableClock(), scratchFolder()];
  const file = join(folder, 'callers.yaml');
  const save = (entries, to = file) =>
    writeFileSync(to, stringify({ [world.issuer.url]: entries, [ISSUER]: { sub: { bob: 'foreign' } } }));
  if (prepare) prepare(folder, save);
  else save(callers);
  const gateway = await startGateway(
    { cases: { auth: { perCaller: { file, header }, ...auth } } },
    { ...world, clock },
  );
  const sent = (caller = gateway.alice) => (clock.advance(1), authorizationOf(gateway, caller));
  return { gateway, folder, file, save, sent };
}

test('each caller gets their own credential, by sub before email', async () => {
  const { gateway, sent } = await start({
    sub: { alice: 'by-sub' },
    email: { 'alice@acme.test': 'by-email', 'Bob@Acme.test': 'bobs' },
  });
  expect([await sent(), await sent(gateway.bob)]).toEqual(['Bearer by-sub', 'Bearer bobs']);
});

test.each([
  ["another issuer's entry", PEOPLE.bob],
  ['an unverified email', { ...PEOPLE.alice, sub: 'eve', email_verified: undefined }],
  ["a sub that is someone's email", { ...PEOPLE.bob, sub: 'alice@acme.test' }],
  ['an email with a Kelvin sign', { ...PEOPLE.bob, email: '\u212Aim@acme.test' }],
  ['a sub that every object has', { ...PEOPLE.bob, sub: 'constructor' }],
])('%s gives no credential, not even the service one', async (_, claims) => {
  const { gateway } = await start(
    { email: { 'alice@acme.test': 'a', 'kim@acme.test': 'k' } },
    { bearer: 'service' },
  );
  const answer = await (await gateway.as(claims)).call('list_cases');
  expect([answer.status, answer.json.result.isError, reasonOf(answer)]).toEqual([
    200,
    true,
    'no_upstream_credential',
  ]);
  expect(gateway.upstream.received).toEqual([]);
});

test("another header carries the credential as written, in place of the gateway's own", async () => {
  const headers = { 'x-api-key': 'service', 'x-team': 'qa' };
  const { gateway, sent } = await start({ sub: { alice: 'hers' } }, { header: 'X-Api-Key', headers });
  expect(await sent()).toBeUndefined();
  expect(gateway.upstream.last.headers).toMatchObject({ 'x-api-key': 'hers', 'x-team': 'qa' });
  const { lister } = upstreamOf(gateway);
  await lister.fetch(lister.url, { method: 'DELETE' });
  expect(gateway.upstream.last.headers).toMatchObject(headers);
});

test('a changed file is in force within a second, and a broken or missing one changes nothing', async () => {
  const { gateway, file, save, sent } = await start({ sub: { alice: 'first' } });
  save({ sub: { alice: 'the-second' } });
  expect(await sent()).toBe('Bearer the-second');

  writeFileSync(file, `${ISSUER}:\n  sub:\n    alice: "LEAKED\n`);
  expect([await sent(), await sent()]).toEqual(Array(2).fill('Bearer the-second'));
  rmSync(file);
  expect([await sent(), await sent()]).toEqual(Array(2).fill('Bearer the-second'));
  expect(gateway.logs.filter(({ level }) => level === 'error').map(({ error }) => error)).toEqual([
    expect.stringMatching(/line \d: this is not valid YAML/),
    expect.stringContaining('there is no such file'),
  ]);
  expect(writtenBy(gateway)).not.toMatch(/LEAKED|the-second/);

  writeFileSync(file, '# nobody\n');
  expect(await sent()).toBeUndefined();
});

test('a mounted Kubernetes secret is followed when its symlink is swapped', async () => {
  const mount = (folder, save, version) => {
    mkdirSync(join(folder, version));
    save({ sub: { alice: version } }, join(folder, version, 'callers.yaml'));
    symlinkSync(version, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  };
  const { folder, save, sent } = await start(undefined, {
    prepare(...place) {
      mount(...place, 'v1');
      symlinkSync('..data/callers.yaml', join(place[0], 'callers.yaml'));
    },
  });
  expect(await sent()).toBe('Bearer v1');
  mount(folder, save, 'v2');
  expect(await sent()).toBe('Bearer v2');
});

test("a relative path starts at the config's folder, and the file must be there at the start", async () => {
  const [world, folder] = [await surroundings(), scratchFolder()];
  const config = baseConfig(world, {
    log: { level: 'error' },
    cases: { auth: { perCaller: 'callers.json' } },
  });
  const [configFile, file] = [writeConfig(config, folder), join(folder, 'callers.json')];
  await expect(createGatehouse(configFile)).rejects.toThrow(`cannot use ${file}: there is no such file`);
  writeFileSync(file, '#'.repeat(2 ** 20 + 1));
  await expect(createGatehouse(configFile)).rejects.toThrow('larger than 1 MiB');

  const callers = JSON.stringify({ [world.issuer.url]: { sub: { alice: ' hers ' } } }, undefined, 2);
  writeFileSync(file, `\uFEFF${callers.replaceAll('\n', '\r\n')}`);
  const gatehouse = await createGatehouse(configFile);
  atEnd(() => gatehouse.close());
  const gateway = await handleOn(world, config, await gatehouse.listen());
  expect(await authorizationOf(gateway, gateway.alice)).toBe('Bearer hers');
});

test("a session is ended with its owner's credential, and there is none to list with", async () => {
  const { gateway } = await start({ sub: { alice: 'hers' } }, { headers: { 'x-team': 'qa' } });
  const upstream = upstreamOf(gateway);
  const owner = { issuer: gateway.issuer.url, sub: 'alice' };
  await upstream.endSession(owner, 'one');
  expect(gateway.upstream.last).toMatchObject({ verb: 'DELETE', headers: { authorization: 'Bearer hers' } });
  expect(upstream.lister).toBeUndefined();
  gateway.upstream.answer = ({ response }) => response.writeHead(401).end();
  await expect(upstream.endSession(owner, 'two')).rejects.toThrow("did not accept the gateway's credentials");
});

test('a numeric sub keeps every digit', () => {
  const entries = parse(`${ISSUER}:\n  sub:\n    108000000000000000001: 007\n`);
  expect(entryFor(entries, { issuer: ISSUER, sub: '108000000000000000001' })).toBe('007');
  expect(entryFor(entries, { issuer: ISSUER, sub: '108000000000000000000' })).toBeUndefined();
});

test.each([
  ['LEAKED', "line 1: expected an issuer's URL"],
  ['alice@acme.test: LEAKED', "line 1: expected an issuer's URL"],
  [`${ISSUER}:\n  LEAKED: x`, 'line 2: expected "sub:" or "email:"'],
  [`${ISSUER}:\n  sub:\n    LEAKED:`, 'line 3: expected a caller and a credential'],
  [`${ISSUER}:\n  sub:\n    a: *LEAKED`, 'line 3: expected a caller and a credential'],
  [`${ISSUER}:\n  sub:\n    a: !LEAKED`, 'line 3: this is not valid YAML'],
  [`${ISSUER}:\n  sub:\n    a: "LEAKED\\nx: y"`, 'line 3: expected a caller and a credential'],
  [`${ISSUER}:\r  sub:\r\n    a: [LEAKED]`, 'line 3: expected a caller and a credential'],
  [`${ISSUER}:\n  sub:\n    a: "\\qLEAKED"`, 'line 3: this is not valid YAML'],
  [`${ISSUER}:\n---\nLEAKED: x`, 'line 3: this is not valid YAML'],
  [`${ISSUER}:\n  email:\n    a@b.test: LEAKED\n    A@b.test: LEAKED`, 'line 4: this caller is listed twice'],
])('%j is refused by its line, unquoted', (text, message) => {
  expect(() => parse(text)).toThrow(message);
  expect(() => parse(text)).not.toThrow('LEAKED');
});

test('an entry is found by its own issuer and sub, and by no others', async () => {
  const actor = fc.record({
    issuer: fc.constantFrom(ISSUER, `${ISSUER}/`, `${ISSUER}/sub`),
    sub: fc
      .array(fc.constantFrom('a', 'A', 'sub a', 'email a', '1', '1.0', ':', '#', '~'), {
        minLength: 1,
        maxLength: 2,
      })
      .map((parts) => parts.join('')),
  });
  const property = fc.property(actor, actor, (listed, asking) => {
    const entries = parse(stringify({ [listed.issuer]: { sub: { [listed.sub]: 'secret' } } }));
    const same = listed.issuer === asking.issuer && listed.sub === asking.sub;
    expect(entryFor(entries, listed)).toBe('secret');
    expect(entryFor(entries, { ...asking, email: listed.sub })).toBe(same ? 'secret' : undefined);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
