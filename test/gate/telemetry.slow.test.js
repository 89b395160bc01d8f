import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { callerOf } from '../support/caller.js';
import { serveGateway } from '../support/cli.js';
import { startGateway } from '../support/gateway.js';
import { listen } from '../support/servers.js';

test('metrics count requests, decisions and latencies', async () => {
  const { bob, metrics, issuer } = await startGateway();
  await bob.call('list_cases');
  await bob.call('delete_case');
  for (const line of [
    'gatehouse_requests_total{upstream="cases",method="tools/call",status="200"} 1',
    'gatehouse_requests_total{upstream="cases",method="tools/call",status="403"} 1',
    'gatehouse_decisions_total{upstream="cases",decision="allowed",reason="none"} 1',
    'gatehouse_decisions_total{upstream="cases",decision="denied",reason="policy_denied"} 1',
    'gatehouse_call_duration_seconds_count{upstream="cases",kind="tool",outcome="success"} 1',
    'gatehouse_upstream_duration_seconds_count{upstream="cases"} 1',
    `gatehouse_key_fetches_total{issuer="${issuer.url}",outcome="success"} 1`,
  ]) {
    await expect.poll(metrics).toContain(line);
  }
});

test('callers cannot grow the label sets', async () => {
  const { as, url, metrics } = await startGateway();
  const misbehave = async (word) => {
    const caller = await as({ sub: word, hd: 'acme.test', client_id: word });
    await Promise.all([
      caller.ask(word),
      caller.call(word),
      caller.call(`list_${word}`),
      caller.read(`case://${word}`),
      callerOf(`${url}/${word}`).ask('ping'),
    ]);
    await callerOf(caller.url, word).ask('ping');
    return (await metrics()).split('\n').length;
  };
  await misbehave('warm');
  expect(await misbehave('second')).toBe(await misbehave('first'));
  expect(await metrics()).not.toMatch(/first|second"/);
});

test('probes answer on the ops port', async () => {
  const { opsUrl } = await startGateway();
  expect([(await fetch(`${opsUrl}/healthz`)).status, (await fetch(`${opsUrl}/readyz`)).status]).toEqual([
    200, 200,
  ]);
});

const [TRACE, PARENT] = ['0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331'];
const traceparent = `00-${TRACE}-${PARENT}-01`;

test('without OTEL variables, trace context is only carried', async () => {
  const { bob, upstream } = await startGateway();
  await bob.call('list_cases', {}, { traceparent });
  expect(upstream.last.headers.traceparent).toBe(traceparent);
  expect(upstream.last.message.params._meta).toBeUndefined();
});

async function serveTraced(variables) {
  const [spans, exports] = [[], []];
  const collector = await listen(
    createServer(async (request, response) => {
      for (const { resource, scopeSpans } of (await json(request)).resourceSpans) {
        exports.push({ resource, headers: request.headers });
        spans.push(...scopeSpans.flatMap((each) => each.spans));
      }
      response.end('{}');
    }),
  );
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    ...variables,
  };
  return { ...(await serveGateway({}, { env })), spans, exports };
}

const attributesOf = (owner) =>
  Object.fromEntries(owner.attributes.map(({ key, value }) => [key, value.stringValue]));

test('with OTEL variables, each call is a span in its client’s trace', async () => {
  const { bob, upstream, running, spans } = await serveTraced();
  await bob.call('list_cases', { secret: 'argument value' }, { traceparent });
  await bob.ask('tools/call', { name: 'delete_case', _meta: { traceparent, tracestate: [{ toString: 1 }] } });
  await running.stop();

  const [allowed, refused] = spans;
  expect(allowed).toMatchObject({
    name: 'tools/call list_cases',
    traceId: TRACE,
    parentSpanId: PARENT,
  });
  // Protobuf's JSON form leaves out a default, here the status code 0.
  expect(allowed.status).toEqual({});
  expect(attributesOf(allowed)).toMatchObject({
    'mcp.method.name': 'tools/call',
    'gen_ai.tool.name': 'list_cases',
    'gen_ai.operation.name': 'execute_tool',
  });
  expect(upstream.last.headers.traceparent).toBe(`00-${TRACE}-${allowed.spanId}-01`);
  expect(refused).toMatchObject({
    traceId: TRACE,
    status: { code: 2 },
    events: [{ name: 'guard.tool_denied' }],
  });
  expect(JSON.stringify(spans)).not.toContain('argument value');
});

test('the standard variables set the sampler, the batches, the limits and the resource', async () => {
  const { bob, running, spans, exports } = await serveTraced({
    OTEL_TRACES_SAMPLER: 'ParentBased_TraceIdRatio',
    OTEL_TRACES_SAMPLER_ARG: '0',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1',
    OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '4',
    OTEL_SERVICE_NAME: 'edge',
    OTEL_RESOURCE_ATTRIBUTES: 'team=tools',
    OTEL_EXPORTER_OTLP_HEADERS: 'x-tenant=acme',
  });
  await bob.call('list_cases');
  await bob.call('list_cases', {}, { traceparent });
  await expect.poll(() => spans).toHaveLength(1);
  await running.stop();

  expect(spans).toMatchObject([{ traceId: TRACE }]);
  expect(attributesOf(spans[0])['gen_ai.tool.name']).toBe('list');
  expect(attributesOf(exports[0].resource)).toMatchObject({ 'service.name': 'edge', team: 'tools' });
  expect(exports[0].headers['x-tenant']).toBe('acme');
});

test('a sampler that is not parent-based overrules the client', async () => {
  const { bob, upstream, running, spans } = await serveTraced({ OTEL_TRACES_SAMPLER: 'always_off' });
  await bob.call('list_cases', {}, { traceparent });
  await running.stop();
  expect(spans).toEqual([]);
  expect(upstream.last.headers.traceparent).toMatch(new RegExp(`^00-${TRACE}-\\w+-00$`));
});

test('with tracing on, the upstream also gets the span’s context in _meta, and no other byte changes', async () => {
  const { bob, upstream, running, spans } = await serveTraced();
  const send = async (meta, headers) => {
    const start = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_cases","arguments":{"n":12345678901234567890.0}`;
    await bob.post(`${start}${meta}}}`, headers);
    expect(upstream.last.body.startsWith(start)).toBe(true);
    return upstream.last.message.params._meta;
  };
  const sent = [
    await send('', { traceparent, tracestate: 'acme=1' }),
    await send(`,"_meta":{"traceparent":"${traceparent}","tracestate":"acme=2","tenant":"A"}`),
    await send(',"_meta":{"tracestate":"of=nothing"}', { traceparent }),
  ];
  await running.stop();
  const [first, second, third] = spans.map(({ spanId }) => `00-${TRACE}-${spanId}-01`);
  expect(sent).toEqual([
    { traceparent: first, tracestate: 'acme=1' },
    { traceparent: second, tracestate: 'acme=2', tenant: 'A' },
    { traceparent: third },
  ]);
});
