import { runInSlices } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { MINUTE } from '../../core/clock.ts';
import type { Monotonic } from '../../core/clock.ts';
import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { AnswerWriter } from '../transports/answer-writer.ts';
import { ask, ENDING } from '../transports/ask.ts';
import { encode, Envelope } from '../transports/envelope.ts';
import type { Exchange, OutboundMessage, SendContext, Sink, Transport } from '../transports/transport.ts';
import { askGreeting, discoverParams, eraOf, isDiscovery, sharedCapabilities } from './greetings.ts';
import type { Era } from './greetings.ts';
import { LegacyServerBridge } from './legacy-server.ts';
import {
  initialization,
  isBridgedSession,
  modernContext,
  ModernServerBridge,
  newSession,
} from './modern-server.ts';
import { OpenRequests } from './translation.ts';

/** A server's era is asked again after this long, since a release can change it. */
const ERA_LIFETIME = MINUTE;

/**
 * Lets a client of either era reach a server of either era, over any transport. Where the two share an era,
 * messages pass untouched. Otherwise lists, calls, reads, progress, cancellation and `list_changed` are translated.
 */
export class EraAdapter implements Transport {
  readonly #transport: Transport;
  readonly #monotonic: Monotonic;
  readonly #legacy: LegacyServerBridge;
  readonly #modern: ModernServerBridge;
  readonly #open = new OpenRequests();
  /** The latest era that the server speaks. */
  #known: { readonly era: Era; readonly until: number } | undefined;

  constructor(transport: Transport, monotonic: Monotonic, { hasHeaders = true } = {}) {
    this.#transport = transport;
    this.#monotonic = monotonic;
    this.#legacy = new LegacyServerBridge(transport);
    this.#modern = new ModernServerBridge(transport, hasHeaders);
  }

  send(message: OutboundMessage, context: SendContext, sink: Sink): Exchange {
    const { body, verb } = message;
    const passes =
      eraOf(context) === 'modern'
        ? !body || this.#era === 'modern'
        : !isBridgedSession(context.session) && (!body || context.session !== undefined);
    if (passes) return this.#transport.send(message, context, sink);

    const answer = new AnswerWriter(context, sink);
    if (body) answer.run(body, this.#post(message, body, answer));
    else if (verb === 'GET') this.#modern.listen(answer);
    else {
      this.#open.cancel(context);
      void ask(this.#transport, ENDING, context);
      answer.finish(undefined, { status: 200 });
    }
    return answer;
  }

  retire(): void {
    this.#transport.retire?.();
  }

  close(): Promise<void> {
    this.#legacy.close();
    return this.#transport.close();
  }

  get #era(): Era | undefined {
    return this.#known && this.#monotonic() < this.#known.until ? this.#known.era : undefined;
  }

  *#post(outbound: OutboundMessage, body: Buffer, answer: AnswerWriter): Steps<void> {
    const { context } = answer;
    const message = yield* Envelope.read(body);
    const isModern = eraOf(context) === 'modern';
    if (message?.method === 'initialize') return void this.#initialize(message, answer).catch(answer.fault);
    if (!message || !(isModern || isBridgedSession(context.session))) return this.#pass(outbound, answer);
    if (message.id === undefined || message.method === undefined) {
      if (message.method === 'notifications/cancelled')
        this.#open.cancel(context, message.get('params', 'requestId') ?? null);
      return isModern && this.#known?.era === 'modern' ? this.#pass(outbound, answer) : answer.finish();
    }
    this.#open.add(answer, message.id);
    if (!isModern) return yield* this.#modern.request(message, answer);
    if (this.#era === 'legacy') return yield* this.#legacy.request(message, answer);
    this.#discover(context).then((found) => {
      if (found instanceof Refusal) answer.fail(found);
      else if (found) this.#pass(outbound, answer);
      else answer.run(body, this.#legacy.request(message, answer));
    }, answer.fault);
  }

  #pass(outbound: OutboundMessage, answer: AnswerWriter): void {
    answer.handOver((sink) => this.#transport.send(outbound, answer.context, sink));
  }

  /** A server that takes `initialize` is left to it, whatever else it speaks. */
  async #initialize(request: Envelope, answer: AnswerWriter): Promise<void> {
    const own = await askGreeting(this.#transport, request.bytes, answer.context);
    if (own instanceof Refusal) return answer.fail(own);
    const greeting = own.body && (await runInSlices(Envelope.read(own.body)));
    if (greeting?.has('result')) {
      if (!answer.open) void ask(this.#transport, ENDING, { ...answer.context, session: own.head.session });
      return answer.finish(own.body, own.head);
    }
    const capabilities = sharedCapabilities(request.get('params', 'capabilities'));
    const session = newSession(capabilities);
    const found = await this.#discover({ ...answer.context, session }, capabilities);
    if (found instanceof Envelope)
      answer.finish(await runInSlices(initialization(request, found)), { session });
    else answer.finish(own.body, own.head);
  }

  /** The server's answer to `server/discover`, or nothing if it is a legacy one. */
  async #discover(context: SendContext, capabilities?: JsonObject): Promise<Envelope | Refusal | undefined> {
    const method = 'server/discover';
    const probe = encode({ id: 0, method, params: discoverParams(capabilities) });
    const answer = await askGreeting(this.#transport, probe, modernContext(context, method));
    if (answer instanceof Refusal) return answer;
    const { status } = answer.head;
    // These say something of the moment or of the caller, and nothing of the server's era.
    if (status >= 500 || status === 403 || status === 408 || status === 429)
      return new Refusal('upstream_refused', `the server answered with HTTP status ${status}.`);
    const message = answer.body && (await runInSlices(Envelope.read(answer.body)));
    const found = message && isDiscovery(message) ? message : undefined;
    if (found || context.session === undefined)
      this.#known = { era: found ? 'modern' : 'legacy', until: this.#monotonic() + ERA_LIFETIME };
    return found;
  }
}
