import { describe, expect, test, vi } from 'vitest';
import { HOUR, MINUTE } from '../../src/core/clock.ts';
import { Supervisor } from '../../src/supervision/supervisor.ts';
import { HttpTransport } from '../../src/upstream/transports/http.ts';
import { reasonOf, rpc } from '../support/caller.js';
import { PEOPLE, startGateway } from '../support/gateway.js';
import { atEnd } from '../support/servers.js';
import { answerPlainly } from '../support/upstream.js';

const CALL = rpc('tools/call', { name: 'list_cases' }, 5);

describe('a call has one outcome, which is reported once', () => {
  async function reportsOf(prepare, onAttempt) {
    const decisions = [];
    const gateway = await startGateway(
      {},
      {
        onDecision: ({ reason = 'allowed' }) => void decisions.push(reason),
        onAudit: ({ event }) => event === 'attempt' && onAttempt?.(gateway),
      },
    );
    atEnd(() => vi.restoreAllMocks());
    prepare?.();
    const answer = await gateway.bob.post(CALL);
    expect(gateway.upstream.received).toEqual([]);
    const records = gateway.records().filter(({ callId }) => callId);
    expect(new Set(records.map(({ callId }) => callId)).size).toBe(1);
    return {
      answer: [answer.json.id, reasonOf(answer)],
      trail: records.map(({ event, reason }) => (reason ? `${event} ${reason}` : event)),
      counted: (await gateway.metrics()).match(/^gatehouse_decisions_total.* [1-9]\d*$/gm),
      decisions,
    };
  }
  const once = (label) => [expect.stringMatching(new RegExp(`"${label}".* 1$`))];
  const breaks = (target, method) => () =>
    vi.spyOn(target, method).mockImplementation(() => {
      throw new Error('broken');
    });

  test('if a reload refuses it while its attempt is being written', async () => {
    expect(await reportsOf(undefined, ({ reload }) => reload({ guards: [{ denyTools: 'list_*' }] }))).toEqual(
      {
        answer: [5, 'tool_denied'],
        trail: ['attempt', 'failure tool_denied'],
        counted: once('tool_denied'),
        // The hook may veto a call, so it has been asked before the attempt.
        decisions: ['allowed', 'tool_denied'],
      },
    );
  });

  test.each(['touchRun', 'charge'])('if the gate fails in %s', async (method) => {
    expect(await reportsOf(breaks(Supervisor.prototype, method))).toEqual({
      answer: [5, 'internal_error'],
      trail: ['denied internal_error'],
      counted: once('internal_error'),
      decisions: ['internal_error'],
    });
  });

  test('if the gate fails as it sends the call', async () => {
    expect(await reportsOf(breaks(HttpTransport.prototype, 'send'))).toEqual({
      answer: [5, 'internal_error'],
      trail: ['attempt', 'failure internal_error'],
      counted: once('allowed'),
      decisions: ['allowed'],
    });
  });
});

describe.each([
  ['+6 minutes', 6 * MINUTE],
  ['-1 hour', -HOUR],
  ['+26 hours', 26 * HOUR],
])('a step of the clock by %s', (_, step) => {
  async function start(changes, options) {
    const offsets = { wall: 0, monotonic: 0 };
    const [wall, monotonic] = [Date.now, performance.now.bind(performance)];
    vi.spyOn(Date, 'now').mockImplementation(() => wall() + offsets.wall + offsets.monotonic);
    vi.spyOn(performance, 'now').mockImplementation(() => monotonic() + offsets.monotonic);
    atEnd(() => vi.restoreAllMocks());
    // The gateway keeps the `Date.now` that it starts with.
    const gateway = await startGateway(changes, options);
    const bob = await gateway.as({ ...PEOPLE.bob, exp: Math.floor((Date.now() + 48 * HOUR) / 1000) });
    return { ...gateway, bob, offsets };
  }

  test('times no call out', async () => {
    const { bob, upstream, offsets } = await start(
      { limits: { keepAlive: '100ms', callTimeout: '5m' } },
      { answer: () => {} },
    );
    const waiting = bob.post(CALL);
    await expect.poll(() => upstream.received).toHaveLength(1);
    upstream.answer = (exchange) => exchange.stream();
    const streaming = await bob.open('POST', CALL);
    offsets.wall = step;
    // A keep-alive shows that the deadlines have been looked at since.
    const { length } = streaming.text;
    await expect.poll(() => streaming.text.length).toBeGreaterThan(length);
    upstream.received[0].result({});
    upstream.last.event({ jsonrpc: '2.0', id: 5, result: {} }).response.end();
    expect([(await waiting).json.result, (await streaming.finished).json.result]).toEqual([{}, {}]);
  });

  test('neither opens nor freezes the rate window', async () => {
    const { bob, offsets } = await start({ limits: { requestsPerMinute: 1 } });
    const statuses = async () => [(await bob.post(CALL)).status, (await bob.post(CALL)).status];
    expect(await statuses()).toEqual([200, 429]);
    offsets.wall = step;
    expect(await statuses()).toEqual([429, 429]);
    offsets.monotonic += MINUTE;
    expect(await statuses()).toEqual([200, 429]);
    offsets.wall = 0;
    offsets.monotonic += MINUTE;
    expect(await statuses()).toEqual([200, 429]);
  });

  test('loses no session or seal, whether it was made before or during the step', async () => {
    const answer = (exchange) =>
      exchange.message.params.name && !exchange.message.params.requestState
        ? exchange.result({ resultType: 'input_required', requestState: 'asked' })
        : answerPlainly(exchange);
    const { bob, upstream, offsets } = await start({ runs: { sessionLifetime: '1h' } }, { answer });
    const handles = [];
    for (const offset of [0, step, 0]) {
      offsets.wall = offset;
      const { requestState } = (await bob.askStateless('tools/call', { name: 'list_cases' })).json.result;
      handles.push([await bob.inSession(), requestState]);
      for (const [session, state] of handles) {
        expect((await session.ask('ping', {})).status).toBe(200);
        expect(
          reasonOf(await bob.askStateless('tools/call', { name: 'list_cases', requestState: state })),
        ).toBeUndefined();
        expect(upstream.last.message.params.requestState).toBe('asked');
      }
    }
  });
});
