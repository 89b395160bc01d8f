import { expect, test } from 'vitest';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { canonicalJson, prepareCanonicalMembers } from '../../src/core/canonical-json.ts';
import { readLargeJson } from '../../src/mcp/json/read-large.ts';
import { select, WHOLE } from '../../src/mcp/json/select.ts';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';

const withKeys = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${at}`, {}]));

test('a resource takes no arguments, however large they are', async () => {
  const { bob, upstream } = await startGateway();
  const answer = await bob.ask('resources/read', { uri: 'case://1', arguments: { id: 'x'.repeat(20_000) } });
  expect(reasonOf(answer)).toBe('invalid_params');
  expect(upstream.received).toEqual([]);
});

test('a flood of extensions or of arguments to a completion is refused', async () => {
  const { bob, upstream } = await startGateway();
  const ref = { type: 'ref/prompt', name: 'summarise' };
  const answers = [
    await bob.ask('initialize', { capabilities: { extensions: withKeys(257) } }),
    await bob.ask('completion/complete', { ref, context: { arguments: withKeys(257) } }),
  ];
  expect(answers.map(reasonOf)).toEqual(['invalid_request', 'invalid_request']);
  expect(upstream.received).toEqual([]);
});

test('roots are found behind any number of other keys', async () => {
  const { bob, upstream } = await startGateway();
  const inputResponses = { ...withKeys(3000), last: { ...withKeys(3000), Roots: [] } };
  expect(reasonOf(await bob.ask('tools/call', { name: 'list_cases', inputResponses }))).toBe('roots_denied');
  expect(upstream.received).toEqual([]);
});

test('a large request for input arrives, and a URL among such requests is still withheld', async () => {
  const { bob, upstream } = await startGateway();
  const messages = [{ role: 'user', content: { type: 'image', data: 'A'.repeat(2 ** 21) } }];
  const sample = { method: 'sampling/createMessage', params: { messages } };
  const link = '{"method":"elicitation/create","params":{"mode":"url","url":"https://link.acme.test"}}';
  const askedFor = (members) => {
    upstream.answer = ({ json, message }) =>
      json(
        `{"jsonrpc":"2.0","id":${message.id},"result":{"resultType":"input_required","inputRequests":{${members}}}}`,
      );
    return bob.askStateless('tools/call', { name: 'list_cases' });
  };
  const large = `"sample":${JSON.stringify(sample)}`;
  expect((await askedFor(large)).json.result?.inputRequests).toEqual({ sample });
  expect(reasonOf(await askedFor(`${large},"link":${link}`))).toBe('url_elicitation_denied');
  for (const hidden of [`"a":${link},"a":{}`, `"__proto__":${link}`])
    expect(reasonOf(await askedFor(hidden))).toBe('upstream_invalid_answer');
});

test('the filters parse at most four million values of one answer', () => {
  const row = `[${'0,'.repeat(499_990)}0]`;
  const read = (rows) => runAtOnce(select(Buffer.from(`[${Array(rows).fill(row)}]`), { items: WHOLE }));
  expect(read(1).value).toHaveLength(1);
  expect(read(9) === 'too large').toBe(true);
});

test('a large _meta is written for an approval in steps, with the same text as at once', () => {
  const meta = { wide: withKeys(5000), small: { b: 1, a: [2] }, text: 'é' };
  const { value } = runAtOnce(readLargeJson(Buffer.from(JSON.stringify(meta)), 64));
  expect([...prepareCanonicalMembers(value)].length).toBeGreaterThan(10);
  expect(canonicalJson({ ...value })).toBe(canonicalJson(meta));
});
