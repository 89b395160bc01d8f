import { expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { answerPlainly, notification, resultOf } from '../support/upstream.js';

const CHANGED = notification('notifications/tools/list_changed');
const answer = (exchange) =>
  exchange.message.method === 'subscriptions/listen' ? exchange.stream() : answerPlainly(exchange);

/** Bob listens with a token that lasts a minute. */
async function startListening(issue = 'token') {
  let ahead = 0;
  const gateway = await startGateway(
    ({ issuer }) => ({ issuers: [{ issuer: issuer.url, introspection: issuer.introspection }] }),
    { answer, clock: () => Date.now() + ahead },
  );
  const lasting = (minutes, claims) => ({
    ...PEOPLE.bob,
    exp: Math.floor(Date.now() / 1000) + minutes * 60,
    ...claims,
  });
  const first = await gateway.issuer[issue](
    lasting(1, { aud: `${gateway.config.publicUrl}/mcp`, jti: 'first' }),
  );
  const notifications = { toolsListChanged: true };
  const stream = await gateway.bob.openStateless(
    'subscriptions/listen',
    { notifications },
    { authorization: `Bearer ${first}` },
  );
  const source = gateway.upstream.last;
  const { id } = source.message;
  return {
    ...gateway,
    first,
    stream,
    source,
    closing: resultOf(id, {
      resultType: 'complete',
      _meta: { 'io.modelcontextprotocol/subscriptionId': id },
    }),
    callWith: async (...token) =>
      (await gateway.as(lasting(...token))).askStateless('tools/call', { name: 'list_cases' }),
    /** Moves the clock, and has the gate look at its streams now. */
    async pass(ms, changes) {
      ahead += ms;
      await gateway.reload(({ issuer }) => ({
        issuers: [{ issuer: issuer.url, introspection: issuer.introspection }],
        ...changes,
      }));
    },
  };
}

test('subscriptions/listen lasts as long as its client calls with fresh tokens, and then closes', async () => {
  const { stream, source, closing, callWith, pass } = await startListening();
  for (const minutes of [3, 5]) {
    await callWith(minutes);
    await pass(2 * MINUTE);
  }
  source.event(CHANGED);
  await expect.poll(() => stream.messages).toEqual([CHANGED]);
  await pass(2 * MINUTE);
  expect((await stream.finished).messages).toEqual([CHANGED, closing]);
  await expect.poll(() => source.closed).toBe(true);
});

test.each([
  ['another client', { client_id: 'other' }],
  ['another principal', PEOPLE.alice],
  ['a caller who has no role any more', { hd: 'gone.test' }],
])('the token of %s does not extend it', async (_, claims) => {
  const { stream, closing, callWith, pass } = await startListening();
  await callWith(9, claims);
  await pass(2 * MINUTE);
  expect((await stream.finished).json).toEqual(closing);
});

test('a revoked token has no successor', async () => {
  const { stream, closing, callWith, pass, issuer, first } = await startListening('opaque');
  await callWith(9);
  issuer.answers.delete(first);
  await pass(MINUTE * 0.75);
  expect((await stream.finished).json).toEqual(closing);
});

test('cutting off the first token ends the stream that later ones have extended', async () => {
  const { stream, source, closing, callWith, pass, config } = await startListening();
  await callWith(9);
  await pass(2 * MINUTE);
  source.event(CHANGED);
  await expect.poll(() => stream.messages).toEqual([CHANGED]);
  await pass(0, { rules: [...config.rules, { match: { tokenId: 'first' }, deny: true }] });
  expect((await stream.finished).json).toEqual(closing);
});
