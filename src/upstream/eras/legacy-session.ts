import { runInSlices } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { HOUR } from '../../core/clock.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import { META, PLURAL } from '../../mcp/vocabulary.ts';
import { AnswerWriter } from '../transports/answer-writer.ts';
import { ask, ENDING, posting } from '../transports/ask.ts';
import { encode, Envelope, methodNotFound } from '../transports/envelope.ts';
import type { AnswerHead, SendContext, Transport } from '../transports/transport.ts';
import { askGreeting, initializeParams, INITIALIZED } from './greetings.ts';
import { translated, TranslatingSink } from './translation.ts';

const IDLE_LIFETIME = HOUR;
const LISTENING = { verb: 'GET', body: undefined, listens: true };

/** A session that the gateway holds with a legacy server, for one modern client. */
export class LegacySession {
  /** The server's answer to `initialize`. */
  readonly greeting: Envelope;
  /** The client's requests may repeat an id, which a session does not allow. */
  lastId = 0;
  readonly #transport: Transport;
  readonly #head: AnswerHead;
  readonly #version: string;
  readonly #listeners = new Map<AnswerWriter, { id: Json | undefined; methods: readonly string[] }>();
  /** A server gives a session only one stream, so the listeners share it. */
  #stream: AnswerWriter | undefined;
  /** Is called when it is to get no further request: it has been idle, or the server has forgotten it. */
  onOver: (() => void) | undefined;
  readonly #idle = setTimeout(() => this.#inUse === 0 && this.onOver?.(), IDLE_LIFETIME).unref();
  #inUse = 0;
  #retired = false;
  /** That of the latest request, whose credentials end the session. Absent once the server has no such session. */
  #context: SendContext | undefined;

  private constructor(transport: Transport, head: AnswerHead, greeting: Envelope, version: string) {
    this.#transport = transport;
    this.#head = head;
    this.greeting = greeting;
    this.#version = version;
  }

  static async open(transport: Transport, context: SendContext, capabilities: JsonObject) {
    const request = encode({ id: 0, method: 'initialize', params: initializeParams(capabilities) });
    const answer = await askGreeting(transport, request, translated(context, undefined));
    if (answer instanceof Refusal) return answer;
    const greeting = answer.body && (await runInSlices(Envelope.read(answer.body)));
    const version = greeting?.get('result', 'protocolVersion');
    if (!greeting || typeof version !== 'string' || !/^[\d-]+$/.test(version))
      return invalidAnswer(`to initialize is not a result, and has HTTP status ${answer.head.status}`);
    const session = new LegacySession(transport, answer.head, greeting, version);
    if (answer.head.session !== undefined) session.#context = context;
    await session.tell(INITIALIZED, context);
    return session;
  }

  /** The session lasts at least until this answer is over. */
  holdFor(answer: AnswerWriter): void {
    this.#inUse++;
    this.#context &&= answer.context;
    answer.whenOver(() => {
      this.#inUse--;
      if (this.#retired) this.#endIfUnused();
      else this.#idle.refresh();
    });
  }

  /** Says whether this status means that the server has forgotten the session, and so has not run the request. */
  isForgotten(status: number): boolean {
    return status === 404 && this.#head.session !== undefined;
  }

  forget(): void {
    this.#context = undefined;
    this.onOver?.();
  }

  /** Ends the session at the server, once its calls are over. */
  retire(): void {
    this.#retired = true;
    clearTimeout(this.#idle);
    this.#endListeners();
    this.#endIfUnused();
  }

  contextFor(context: SendContext): SendContext {
    const { session, cookie } = this.#head;
    return { ...translated(context, session, 'mcp-protocol-version', this.#version), cookie };
  }

  /** Sends a notification or an answer. Nothing depends on whether it arrives. */
  async tell(message: Buffer, context: SendContext): Promise<void> {
    await ask(this.#transport, posting(message), this.contextFor(context));
  }

  /** Answers a request of the server's, and says whether that was one which only a client could have answered. */
  decline({ id, method }: Envelope, context: SendContext): boolean {
    void this.tell(method === 'ping' ? encode({ id, result: {} }) : methodNotFound(id), context);
    return method !== 'ping';
  }

  /** Serves `subscriptions/listen`, for changes to the lists. */
  listen(request: Envelope, answer: AnswerWriter): void {
    const { id } = request;
    const lists = Object.values(PLURAL).filter(
      (list) => request.get('params', 'notifications', `${list}ListChanged`) === true,
    );
    const notifications = Object.fromEntries(lists.map((list) => [`${list}ListChanged`, true]));
    this.#listeners.set(answer, { id, methods: lists.map((list) => `notifications/${list}/list_changed`) });
    answer.onAbort = () => {
      this.#listeners.delete(answer);
      if (this.#listeners.size > 0) return;
      this.#stream?.abort();
      this.#stream = undefined;
    };
    if (!this.#stream) this.#openStream(answer.context);
    const params = { _meta: { [META.subscriptionId]: id }, notifications };
    answer.notify(encode({ method: 'notifications/subscriptions/acknowledged', params }));
  }

  /** Passes on a change to a list, on whichever stream it came. */
  announce(method: string): void {
    for (const [answer, { id, methods }] of this.#listeners)
      if (methods.includes(method))
        answer.notify(encode({ method, params: { _meta: { [META.subscriptionId]: id } } }));
  }

  /** A client whose stream ends opens another. */
  #endListeners(): void {
    for (const answer of this.#listeners.keys()) answer.cancel();
  }

  #endIfUnused(): void {
    if (this.#inUse > 0 || !this.#context) return;
    const context = this.contextFor(this.#context);
    this.#context = undefined;
    void ask(this.#transport, ENDING, context);
  }

  #openStream(context: SendContext): void {
    const ended = () => this.#endListeners();
    const stream = new AnswerWriter(context, {
      begin() {},
      message() {},
      buffered() {},
      end: ended,
      fail: ended,
    });
    const sink = new TranslatingSink(stream, {
      message: (message) => this.#hear(message, context),
      refused: (status) => {
        if (this.isForgotten(status)) this.forget();
        // This server has no stream, and the gate still has changes of its own to announce.
        return status === 405;
      },
    });
    this.#stream = stream;
    stream.source = this.#transport.send(LISTENING, this.contextFor(context), sink);
  }

  *#hear(message: Envelope, context: SendContext): Steps<void> {
    if (message.method === undefined) return;
    yield message.id === undefined ? this.announce(message.method) : void this.decline(message, context);
  }
}
