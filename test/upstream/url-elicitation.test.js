import { describe, expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { CLIENT_2_SESSIONS, connect, SDK_1 } from '../support/clients.js';
import { startGateway } from '../support/gateway.js';
import { answerPlainly, resultOf } from '../support/upstream.js';

const LINK = 'https://cases.acme.test/link';
const params = { mode: 'url', message: 'Link your account.', url: LINK, elicitationId: 'e1' };
const ASK = { method: 'elicitation/create', params };
const SHARED = { cases: { auth: { bearer: 'one-token-for-everybody' } } };
const APART = { cases: { ...SHARED.cases, identity: true } };
const CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities';

test.each([
  ['one credential', { form: {}, url: {} }, { form: {} }, SHARED],
  // An empty `elicitation` would declare form mode.
  ['one credential', { url: {} }, undefined, SHARED],
  ['one credential', {}, {}, SHARED],
  ['no credential', { form: {}, url: {} }, { form: {} }, {}],
  ['an identity header', { form: {}, url: {} }, { form: {}, url: {} }, APART],
])('under %s, the elicitation modes %j are declared as %j', async (_, elicitation, declared, config) => {
  const { alice, upstream } = await startGateway(config);
  await alice.ask('initialize', { protocolVersion: '2025-11-25', capabilities: { elicitation } });
  expect(upstream.last.message.params.capabilities.elicitation).toEqual(declared);
  await alice.askStateless('tools/call', { name: 'list_cases', _meta: { [CAPABILITIES]: { elicitation } } });
  expect(upstream.last.message.params._meta[CAPABILITIES].elicitation).toEqual(declared);
});

describe('a server that asks all the same', () => {
  const ANSWERS = {
    'an error': (id) => ({
      jsonrpc: '2.0',
      id,
      error: { code: -32042, message: 'Link first.', data: { elicitations: [params] } },
    }),
    'a result that requires input': (id) =>
      resultOf(id, { resultType: 'input_required', inputRequests: { link: ASK } }),
  };
  const cases = Object.keys(ANSWERS).flatMap((name) => ['JSON', 'a stream'].map((as) => [name, as]));

  test.each(cases)('with %s, in %s, is refused unless it can tell callers apart', async (name, as) => {
    const answer = (exchange) => {
      const message = ANSWERS[name](exchange.message.id);
      return as === 'JSON' ? exchange.json(message) : exchange.stream().event(message).response.end();
    };
    const gateway = await startGateway(SHARED, { answer });
    const refused = await gateway.alice.call('list_cases');
    expect([refused.status, reasonOf(refused)]).toEqual([200, 'url_elicitation_denied']);
    expect(refused.text).not.toContain(LINK);
    await expect.poll(() => gateway.records('failure')).toMatchObject([{ reason: 'url_elicitation_denied' }]);

    await gateway.reload(APART);
    expect((await gateway.alice.call('list_cases')).text).toContain(LINK);
  });

  test.each([SDK_1, CLIENT_2_SESSIONS])(
    'with a request to %s, hears at once that it failed',
    async (kind) => {
      let call;
      const answer = (exchange) => {
        const { message } = exchange;
        if (message?.method === 'tools/call')
          return (call = exchange.stream().event({ jsonrpc: '2.0', id: 5, ...ASK }));
        if (message?.id === 5 && !message.method) {
          const text = JSON.stringify(message.error?.code ?? message.result);
          call.event(resultOf(call.message.id, { content: [{ type: 'text', text }] })).response.end();
        }
        return answerPlainly(exchange);
      };
      const { alice } = await startGateway(SHARED, { answer });
      const asked = [];
      const client = await connect(kind, alice, { capabilities: { elicitation: { url: {} } } });
      const { onmessage } = client.transport;
      client.transport.onmessage = (message, ...rest) => (asked.push(message), onmessage(message, ...rest));
      expect((await client.callTool({ name: 'list_cases' })).content[0].text).toBe('-32601');
      expect(asked).toHaveLength(2);
      expect(JSON.stringify(asked)).not.toContain(LINK);
    },
  );
});
