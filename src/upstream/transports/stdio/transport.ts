import { randomUUID } from 'node:crypto';
import type { Steps } from '../../../core/async/slices.ts';
import { isObject } from '../../../core/json.ts';
import type { JsonObject } from '../../../core/json.ts';
import { Refusal } from '../../../core/refusal.ts';
import { STATELESS_VERSION } from '../../../mcp/eras.ts';
import { agreeVersion, eraOf } from '../../eras/greetings.ts';
import { AnswerWriter } from '../answer-writer.ts';
import { encode, Envelope, methodNotFound } from '../envelope.ts';
import type { MemberChange } from '../envelope.ts';
import { conversationOf } from '../transport.ts';
import type { Exchange, OutboundMessage, SendContext, Sink, Transport } from '../transport.ts';
import type { ReadyProcess } from './process/launcher.ts';
import type { PlacedCommand } from './placement.ts';
import { ProcessPool } from './pool.ts';
import type { CommandServices } from './services.ts';
import type { ProcessSlot } from './slot.ts';

const TOO_MANY = new Refusal('overloaded', 'too many resources are subscribed to.');
/** A session with its own process keeps its `initialize`, for a restart. In bytes. */
const MAX_INITIALIZE = 2 ** 18;
const TOO_LARGE = new Refusal('invalid_params', 'initialize may have at most 256 KiB.');

/**
 * Runs a command, and answers as a Streamable HTTP server of its era would. A process is greeted once, by the
 * gateway. A session that shares a process is only an id, so it holds no memory and any replica can serve it.
 */
export class StdioTransport implements Transport {
  readonly #pool: ProcessPool;

  constructor(command: PlacedCommand, services: CommandServices) {
    this.#pool = new ProcessPool(command, services);
  }

  send({ verb, body }: OutboundMessage, context: SendContext, sink: Sink): Exchange {
    const answer = new AnswerWriter(context, sink);
    const { session } = context;
    const isLost =
      this.#pool.isExclusive(context) && eraOf(context) === 'legacy' && !this.#pool.find(context);
    if (isLost) answer.finish(undefined, { status: 404 });
    else if (body) answer.run(body, this.#post(body, answer));
    else if (session === undefined) answer.finish(undefined, { status: 405, headers: ['allow', 'POST'] });
    else if (verb === 'GET') this.#pool.use(context).sessions.listen(session, answer);
    else this.#endSession(session, answer);
    return answer;
  }

  retire(): void {
    this.#pool.retire();
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #endSession(session: string, answer: AnswerWriter): void {
    const slot = this.#pool.find(answer.context);
    slot?.running?.server.cancel((request) => request.answer.context.session === session);
    slot?.sessions.end(session);
    if (slot?.exclusive) this.#pool.remove(answer.context);
    answer.finish(undefined, { status: 200 });
  }

  *#post(body: Buffer, answer: AnswerWriter): Steps<void> {
    const message = yield* Envelope.read(body);
    if (!message) return answer.finish(undefined, { status: 400 });
    if (message.id === undefined || message.method === undefined) {
      yield* this.#pass(message, answer.context);
      return answer.finish();
    }
    // A probe for the modern era starts no process of a command that is known not to speak it.
    if (this.#pool.launcher.era === 'legacy' && eraOf(answer.context) === 'modern')
      return answer.finish(methodNotFound(message.id), { status: 400 });

    const opens = message.method === 'initialize';
    if (opens && body.length > MAX_INITIALIZE) return answer.fail(TOO_LARGE);
    const context = opens ? { ...answer.context, session: randomUUID() } : answer.context;
    const slot = this.#pool.use(context);
    if (opens && slot.exclusive) slot.declared = declaredIn(message);
    const serve = (ready: ReadyProcess) =>
      opens ? this.#open(message, ready, context, answer) : this.#request(message, ready, slot, answer);
    if (slot.running) return yield* serve(slot.running);

    answer.onAbort = () => opens && slot.exclusive && this.#pool.remove(context);
    slot.start(context).then((ready) => {
      if (ready instanceof Refusal) {
        answer.onAbort?.();
        answer.fail(ready);
      } else if (answer.open) answer.run(body, serve(ready));
    }, answer.fault);
  }

  /** A notification, or an answer. Only a process that serves one session can know what most of them mean. */
  *#pass(message: Envelope, context: SendContext): Steps<void> {
    const slot = this.#pool.find(context);
    const server = slot?.running?.server;
    if (!slot || !server) return;
    if (message.method === undefined) return yield* slot.sessions.answer(message);
    if (message.method === 'notifications/cancelled') {
      const [named, conversation] = [message.get('params', 'requestId'), conversationOf(context)];
      server.cancel(({ id, answer }) => id === named && conversationOf(answer.context) === conversation);
    } else if (
      slot.exclusive &&
      !/\/(initialized|roots\/.*)$/.test(message.method) &&
      !server.channel.congested
    )
      server.channel.write(message.bytes);
  }

  *#open(request: Envelope, ready: ReadyProcess, context: SendContext, answer: AnswerWriter): Steps<void> {
    const { id } = request;
    const requested = request.get('params', 'protocolVersion');
    const exclusive = this.#pool.isExclusive(context);
    if (ready.era === 'modern') {
      if (exclusive) this.#pool.remove(context);
      const data = { supported: [STATELESS_VERSION], requested };
      const error = { code: -32022, message: 'Unsupported protocol version', data };
      return answer.finish(encode({ id, error }), { status: 400 });
    }
    const changes: MemberChange[] = [[['id'], id]];
    if (!exclusive) {
      const version = ['result', 'protocolVersion'];
      changes.push([version, agreeVersion(requested, ready.answer.get(...version))]);
      changes.push([['result', 'capabilities', 'logging'], undefined]);
    }
    answer.finish(yield* ready.answer.edit(changes), { session: context.session });
  }

  *#request(request: Envelope, ready: ReadyProcess, slot: ProcessSlot, answer: AnswerWriter): Steps<void> {
    const { id, method } = request;
    const { session = '' } = answer.context;
    if (eraOf(answer.context) !== ready.era || (ready.era === 'legacy' && method === 'server/discover'))
      return answer.finish(methodNotFound(id), { status: 400 });
    const uri = method?.endsWith('subscribe') ? request.get('params', 'uri') : undefined;
    if (typeof uri === 'string' && method === 'resources/subscribe' && !slot.sessions.subscribe(session, uri))
      return answer.fail(TOO_MANY);
    const concernsOthers =
      method === 'resources/unsubscribe'
        ? typeof uri === 'string' && !slot.sessions.unsubscribe(session, uri)
        : method === 'logging/setLevel' && !slot.exclusive;
    if (concernsOthers) answer.finish(encode({ id, result: {} }));
    else yield* ready.server.request(request, answer);
  }
}

/** What a client says of itself, less its roots, which could widen what a file server exposes. */
function declaredIn(initialize: Envelope): JsonObject {
  const params = initialize.get('params');
  const { capabilities, ...rest } = isObject(params) ? params : {};
  return { ...rest, capabilities: isObject(capabilities) ? { ...capabilities, roots: undefined } : {} };
}
