import { SECOND } from '../../core/clock.ts';
import { Refusal } from '../../core/refusal.ts';
import type { AnswerHead, OutboundMessage, SendContext, Transport } from './transport.ts';

/** An answer whose last message is all that matters. */
export interface WholeAnswer {
  readonly head: AnswerHead;
  readonly body: Buffer | undefined;
}

export const posting = (body: Buffer): OutboundMessage => ({ verb: 'POST', body, listens: false });
export const ENDING: OutboundMessage = { verb: 'DELETE', body: undefined, listens: false };

const TIMED_OUT = new Refusal('upstream_timeout', 'the server did not answer in time.');

/** Sends a message of the gateway's own, and waits for the end of its answer. It never rejects. */
export async function ask(
  transport: Transport,
  message: OutboundMessage,
  context: SendContext,
  timeout = 10 * SECOND,
): Promise<WholeAnswer | Refusal> {
  const { promise, resolve } = Promise.withResolvers<WholeAnswer | Refusal>();
  let head: AnswerHead;
  let body: Buffer | undefined;
  using _timer = setTimeout(resolve, timeout, TIMED_OUT).unref();
  const exchange = transport.send(message, context, {
    begin: (given) => (head = given),
    message: (bytes) => (body = bytes?.length ? bytes : body),
    buffered() {},
    end: () => resolve({ head, body }),
    fail: resolve,
  });
  const answer = await promise;
  exchange.abort();
  return answer;
}
