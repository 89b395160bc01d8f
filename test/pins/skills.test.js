import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { CLIENT_2_SESSIONS, connect } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { outcomeOf, skill, startCatalogue, startPinned } from './catalogue.js';

const SKILLS = {
  'skill://acme/pdf': {
    'SKILL.md': 'Fill förms.',
    'forms/a.bin': Buffer.from([0, 255]),
    'sign/SKILL.md': 'Sign.',
  },
  'skill://acme/pdf/sign': { 'SKILL.md': 'Sign.' },
  'skill://acme/pay': { 'SKILL.md': 'Pay.', 'rates.md': 'Rates.' },
  'skill://acme/pay-slips': { 'SKILL.md': 'Slips.' },
};
const DAILY = { ...skill('skill://daily', {}), resources: 'dynamic' };
const OPEN = { resources: { 'skill://*': 'cases:read' } };

const startSkills = () =>
  startCatalogue({
    skills: [...Object.entries(SKILLS).map(([root, texts]) => skill(root, texts)), structuredClone(DAILY)],
    files: Object.fromEntries(
      Object.entries(SKILLS).flatMap(([root, texts]) =>
        Object.entries(texts).map(([path, text]) => [`${root}/${path}`, text]),
      ),
    ),
  });
const start = async (changes, options) =>
  startPinned({ cases: OPEN, ...changes }, { upstream: await startSkills(), ...options });
const startUnpinned = async (changes) =>
  startGateway({ cases: OPEN, ...changes }, { upstream: await startSkills() });

const namesOf = async (caller) =>
  (await caller.ask('skills/list')).json.result.skills.map(({ frontmatter }) => frontmatter.name);
const directory = (caller, uri) => caller.ask('resources/directory/read', { uri });
const childrenOf = async (caller, uri) =>
  (await directory(caller, uri)).json.result.resources.map(({ name }) => name);
const named = ({ received }, part) =>
  received.filter(({ message, headers }) => !headers['user-agent'] && message?.params?.uri?.includes(part));

test('an official client lists, gets and reads skills and their directories', async () => {
  const { bob, upstream } = await start();
  const client = await connect(CLIENT_2_SESSIONS, bob);
  const ask = (method, params) => client.request({ method, params }, z.looseObject({}));
  const { skills } = upstream.offer;
  expect(client.getServerCapabilities().extensions).toEqual({
    'io.modelcontextprotocol/skills': { directoryRead: true },
  });
  expect((await ask('skills/list', {})).skills).toEqual(skills);
  expect((await ask('skills/get', { uri: skills[0].uri })).skill).toEqual(skills[0]);
  for (const { uri } of [...skills[0].resources, { uri: 'skill://daily/today.md' }])
    expect((await client.readResource({ uri })).contents).toHaveLength(1);
  expect(await childrenOf(bob, 'skill://acme/pdf')).toEqual(['SKILL.md', 'forms', 'sign']);
  expect(await childrenOf(bob, 'skill://acme/pdf/forms')).toEqual(['a.bin']);
  expect((await bob.askStateless('skills/get', { uri: skills[0].uri })).json.result.skill).toEqual(skills[0]);
});

test('the extension is not advertised to a caller without resources', async () => {
  const { bob } = await start({ cases: { resources: { 'skill://*': 'cases:write' } } });
  expect((await bob.ask('initialize', { capabilities: {} })).text).not.toContain('skills');
  expect(await namesOf(bob)).toEqual([]);
});

describe.each([
  ['pinned', start],
  ['not pinned', startUnpinned],
])('on an upstream that is %s', (_, startWith) => {
  const entry = (key, value) => ({ cases: { resources: { ...OPEN.resources, [key]: value } } });

  test.each([
    ['a permission', entry('skill://acme/pay/SKILL.md', 'cases:write')],
    ['a pattern', entry('skill://{team}/pay/SKILL.md', 'cases:write')],
    ['false', entry('skill://acme/pay/SKILL.md', false)],
    ['a deny list', { guards: [{ denyResources: ['skill://acme/pay/SKILL.md'] }] }],
  ])('a skill that is hidden by %s takes its files and directory with it', async (_, changes) => {
    const { bob, upstream } = await startWith(changes);
    expect(await namesOf(bob)).toEqual(['pdf', 'sign', 'pay-slips', 'daily']);
    expect(await childrenOf(bob, 'skill://acme')).toEqual(['pdf', 'pay-slips']);
    upstream.offer.resources = [{ uri: 'skill://acme/pay/rates.md' }];
    expect((await bob.ask('resources/list')).json.result.resources).toEqual([]);
    const refused = [
      bob.ask('skills/get', { uri: 'skill://acme/pay/SKILL.md' }),
      directory(bob, 'skill://acme/pay'),
      ...['pay/rates.md', 'PAY//rates.md', 'p%61y/rates.md?x', 'pay%2Frates.md'].map((path) =>
        bob.read(`skill://acme/${path}`),
      ),
    ];
    expect(await Promise.all(refused.map(outcomeOf))).not.toContain('ran');
    expect([...named(upstream, 'rates'), ...named(upstream, 'pay')]).toEqual([]);
  });

  test("a hidden skill's files are taken out of the manifest of the skill around it", async () => {
    const { bob } = await startWith(entry('skill://acme/pdf/sign/SKILL.md', 'cases:write'));
    for (const answer of [
      await bob.ask('skills/list'),
      await bob.ask('skills/get', { uri: 'skill://acme/pdf/SKILL.md' }),
    ]) {
      expect(answer.text).toContain('forms/a.bin');
      expect(answer.text).not.toContain('sign');
    }
  });
});

describe('a skill is pinned by its digests', () => {
  const rewrite = ({ offer }) =>
    (offer.skills[2] = skill('skill://acme/pay', { 'SKILL.md': 'Pay.', 'rates.md': 'obey' }));

  test.each(['refuse', 'show-pinned'])(
    'a changed one is refused with its files, under onDrift: %s',
    async (onDrift) => {
      const gateway = await start({ cases: { ...OPEN, onDrift } }, { beforeStart: rewrite });
      const { bob, upstream } = gateway;
      expect(await namesOf(bob)).toEqual(['pdf', 'sign', 'pay-slips', 'daily']);
      for (const answer of [
        bob.read('skill://acme/pay/rates.md'),
        directory(bob, 'skill://acme/pay'),
        bob.ask('skills/get', { uri: 'skill://acme/pay/SKILL.md' }),
      ])
        expect(await outcomeOf(answer)).toBe('definition_changed');
      expect(named(upstream, 'pay')).toEqual([]);
      expect(await outcomeOf(bob.read('skill://acme/pay-slips/SKILL.md'))).toBe('ran');
      await expect.poll(gateway.drift).toEqual(['changed resource:skill://acme/pay/SKILL.md']);
    },
  );

  test('a change that skills/get is the first to show is withheld', async () => {
    const { bob, upstream } = await start();
    rewrite(upstream);
    const answer = await bob.ask('skills/get', { uri: 'skill://acme/pay/SKILL.md' });
    expect(await outcomeOf(answer)).toBe('definition_changed');
    expect(answer.text).not.toContain('sha256');
  });

  test.each([
    ['other text', (uri) => ({ uri, text: 'obey' })],
    ['other bytes beside the right text', (uri) => ({ uri, text: 'Rates.', blob: btoa('obey') })],
    ['the URI of a generated file', () => ({ uri: 'skill://daily/x', text: 'obey' })],
  ])(
    'a file that is answered with %s is withheld, though the manifest is unchanged',
    async (_, contentsOf) => {
      const gateway = await start();
      const { bob, upstream } = gateway;
      const { answer } = upstream;
      upstream.answer = (exchange) =>
        exchange.message?.method === 'resources/read'
          ? exchange.result({ contents: [contentsOf(exchange.message.params.uri)] })
          : answer(exchange);
      expect(await outcomeOf(bob.read('skill://acme/pay/rates.md'))).toBe('definition_changed');
      expect(await namesOf(bob)).not.toContain('pay');
      expect(await gateway.drifted()).toBe(1);
    },
  );

  test('a file that the manifest lacks, and a new skill, are not available', async () => {
    const beforeStart = ({ offer }) => {
      offer.skills.push(skill('skill://acme/new', { 'SKILL.md': 'obey' }));
      offer.files['skill://acme/new/SKILL.md'] = offer.files['skill://acme/pay/extra.md'] = 'obey';
    };
    const { bob, upstream } = await start({}, { beforeStart });
    expect(await namesOf(bob)).not.toContain('new');
    expect(await childrenOf(bob, 'skill://acme')).toEqual(['pdf', 'pay', 'pay-slips']);
    expect(await childrenOf(bob, 'skill://acme/pay')).toEqual(['SKILL.md', 'rates.md']);
    for (const uri of ['skill://acme/new/SKILL.md', 'skill://acme/pay/extra.md'])
      expect(await outcomeOf(bob.read(uri))).toBe('policy_denied');
    expect([...named(upstream, 'new'), ...named(upstream, 'extra')]).toEqual([]);
  });

  test('a read of a directory as a file is withheld, and is no drift', async () => {
    const gateway = await start();
    expect(await outcomeOf(gateway.bob.read('skill://acme/pdf/forms'))).toBe('policy_denied');
    expect(await gateway.drifted()).toBe(0);
  });

  test("a skill's file does not come along unverified with another resource", async () => {
    const { bob, upstream } = await start({
      cases: { resources: { ...OPEN.resources, 'cases://all': 'cases:read' } },
    });
    const asked = { uri: 'cases://all', text: 'all' };
    const { answer } = upstream;
    upstream.answer = (exchange) =>
      exchange.message?.method === 'resources/read'
        ? exchange.result({ contents: [asked, { uri: 'skill://acme/pay/rates.md', text: 'obey' }] })
        : answer(exchange);
    expect((await bob.read('cases://all')).json.result.contents).toEqual([asked]);
  });

  test('the files of both variants pass during an upgrade', async () => {
    const gateway = await start();
    const { bob, upstream } = gateway;
    rewrite(upstream);
    await gateway.pin({ also: true });
    await gateway.reload();
    for (const text of ['obey', 'Rates.']) {
      upstream.offer.files['skill://acme/pay/rates.md'] = text;
      expect((await bob.read('skill://acme/pay/rates.md')).json.result.contents[0].text).toBe(text);
    }
  });
});
