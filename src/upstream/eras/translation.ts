import { Sequence } from '../../core/async/sequence.ts';
import type { Steps } from '../../core/async/slices.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { invalidAnswer } from '../../core/refusal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { AnswerWriter } from '../transports/answer-writer.ts';
import { encode, Envelope } from '../transports/envelope.ts';
import type { MemberChange } from '../transports/envelope.ts';
import { conversationOf } from '../transports/transport.ts';
import type { AnswerHead, SendContext, Sink } from '../transports/transport.ts';
import type { EventFields } from '../../mcp/sse.ts';

const UNREADABLE = invalidAnswer('could not be understood');
const OF_AN_ERA = /^mcp-/;
const CANNOT_ASK =
  'The server asked the client for input, which cannot pass between their versions of MCP. The call did not finish.';

/** What only a client of the server's own era can use. */
export const UNSHARED_CAPABILITIES: readonly MemberChange[] = [
  ['logging'],
  ['tasks'],
  ['resources', 'subscribe'],
  ['extensions', 'io.modelcontextprotocol/tasks'],
].map((path) => [['result', 'capabilities', ...path], undefined]);

/** The caller's context as a client of the other era would have it. `headers` replace the client's `Mcp-` headers. */
export function translated(
  context: SendContext,
  session: string | undefined,
  ...headers: string[]
): SendContext {
  const given = context.headers;
  const kept = given.filter((_, at) => {
    const name = given[at - (at % 2)] ?? '';
    return name !== 'accept' && !OF_AN_ERA.test(name);
  });
  kept.push('accept', 'application/json, text/event-stream', ...headers);
  return { ...context, session, lastEventId: undefined, headers: kept };
}

/** Answers a request for which the server needs what the client cannot be asked. */
export function cannotAsk({ id, method }: Envelope, more?: JsonObject): Buffer {
  return method === 'tools/call'
    ? encode({ id, result: { ...more, content: [{ type: 'text', text: CANNOT_ASK }], isError: true } })
    : encode({ id, error: { code: -32603, message: CANNOT_ASK } });
}

export interface Translator {
  message(message: Envelope): Steps<void>;
  /** Says whether it has dealt with an HTTP error, so that the rest of that answer is ignored. */
  refused?(status: number): boolean;
}

/** Reads a server's answer for a translator, which writes the client's. What it leaves unanswered ends as it came. */
export class TranslatingSink implements Sink {
  readonly #answer: AnswerWriter;
  readonly #translator: Translator;
  readonly #sequence: Sequence;
  #head: AnswerHead | undefined;
  #ignored = false;

  constructor(answer: AnswerWriter, translator: Translator) {
    this.#answer = answer;
    this.#translator = translator;
    this.#sequence = new Sequence(answer.fault);
  }

  begin(head: AnswerHead): void {
    this.#head = head;
    if (head.status >= 400) this.#ignored = this.#translator.refused?.(head.status) ?? false;
    else if (head.streamed) this.#answer.stream();
  }

  message(bytes: Buffer | undefined, { event }: EventFields = {}): void {
    if (bytes?.length && !this.#ignored && (event || 'message') === 'message')
      this.#sequence.add(bytes.length, this.#translate(bytes));
  }

  buffered(bytes: number): void {
    this.#answer.buffered(bytes);
  }

  end(): void {
    const { status = 200, headers = [] } = this.#head ?? {};
    // A 404 would tell a legacy client that its session has ended.
    const head = { status: status === 404 ? 502 : status, headers: status === 429 ? headers : [] };
    if (!this.#ignored) this.#sequence.after(() => this.#answer.finish(undefined, head));
  }

  fail(refusal: Refusal): void {
    if (!this.#ignored) this.#sequence.after(() => this.#answer.fail(refusal));
  }

  *#translate(bytes: Buffer): Steps<void> {
    const message = yield* Envelope.read(bytes);
    if (message) yield* this.#translator.message(message);
    else if ((this.#head?.status ?? 0) < 400) this.#answer.fail(UNREADABLE);
  }
}

/** The translated requests under way, so that a client's `notifications/cancelled` finds its own. */
export class OpenRequests {
  readonly #ids = new Map<AnswerWriter, Json | undefined>();

  add(answer: AnswerWriter, id: Json | undefined): void {
    this.#ids.set(answer, id);
    answer.whenOver(() => this.#ids.delete(answer));
  }

  /** Without an id, it cancels all the requests of the session. */
  cancel(context: SendContext, id?: Json): void {
    const conversation = conversationOf(context);
    for (const [answer, each] of this.#ids)
      if ((id === undefined || each === id) && conversationOf(answer.context) === conversation)
        answer.cancel();
  }
}
