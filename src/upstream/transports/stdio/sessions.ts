import { randomUUID } from 'node:crypto';
import type { Steps } from '../../../core/async/slices.ts';
import type { Json } from '../../../core/json.ts';
import type { AnswerWriter } from '../answer-writer.ts';
import { encode, methodNotFound } from '../envelope.ts';
import type { Envelope } from '../envelope.ts';
import type { ServerProcess } from './process/server-process.ts';

const MAX_URIS = 1000;
/** Of all the URIs that one session follows, in characters. */
const MAX_URI_TEXT = 2 ** 16;
const MAX_SUBSCRIBERS = 1000;
const MAX_QUESTIONS = 1000;
const SHARED =
  'This server runs in a process that several sessions share, so it cannot ask anything of a client. The operator of the gateway can set process.per to session.';
const NOBODY = 'The client is not listening.';

/** The legacy sessions that one process serves, and what it sends to them apart from answers. They outlast a restart. */
export class ProcessSessions {
  /** The process serves one session, so all that it says is meant for that. */
  readonly #exclusive: boolean;
  readonly #streams = new Map<string, AnswerWriter>();
  readonly #subscriptions = new Map<string, Set<string>>();
  /** The server's open requests, under ids that a later process cannot repeat. */
  readonly #questions = new Map<Json | undefined, { id: Json; server: ServerProcess }>();

  constructor(exclusive: boolean) {
    this.#exclusive = exclusive;
  }

  get listening(): boolean {
    return this.#streams.size > 0;
  }

  /** A client waits for something that only a running process can send. */
  get waiting(): boolean {
    return this.#streams.keys().some((session) => this.#exclusive || this.#subscriptions.get(session)?.size);
  }

  get subscribed(): Set<string> {
    return new Set(this.#subscriptions.values().flatMap((uris) => uris));
  }

  listen(session: string, stream: AnswerWriter): void {
    if (!stream.stream()) return stream.finish(undefined, { status: 406 });
    this.#streams.get(session)?.finish();
    this.#streams.set(session, stream);
    stream.onAbort = () => this.#streams.delete(session);
  }

  /** Says whether there was room. */
  subscribe(session: string, uri: string): boolean {
    const uris = this.#subscriptions.getOrInsertComputed(session, () => new Set());
    // Most clients leave without ending their session.
    if (this.#subscriptions.size > MAX_SUBSCRIBERS)
      this.#subscriptions.delete(
        this.#subscriptions.keys().find((each) => !this.#streams.has(each)) ?? session,
      );
    const text = uris.values().reduce((sum, each) => sum + each.length, uri.length);
    if (uris.size < MAX_URIS && text <= MAX_URI_TEXT) uris.add(uri);
    return uris.has(uri);
  }

  /** Says whether the server is to hear of it, which it is not while another session follows the URI. */
  unsubscribe(session: string, uri: string): boolean {
    this.#subscriptions.get(session)?.delete(uri);
    return !this.#subscriptions.values().some((uris) => uris.has(uri));
  }

  end(session: string): void {
    this.#streams.get(session)?.finish();
    this.#streams.delete(session);
    this.#subscriptions.delete(session);
  }

  endStreams(): void {
    for (const session of this.#streams.keys()) this.end(session);
  }

  /** Takes a request of the server's, or a notification that names no request. */
  *fromServer(message: Envelope, server: ServerProcess): Steps<void> {
    const { id, method = '', bytes } = message;
    if (id !== undefined) return yield* this.#ask(message, id, server);
    if (method.endsWith('/list_changed')) {
      for (const stream of this.#streams.values()) stream.notify(bytes);
    } else if (method === 'notifications/resources/updated') {
      const uri = message.get('params', 'uri');
      const covers = (followed: string) => typeof uri === 'string' && isWithin(uri, followed);
      for (const [session, stream] of this.#streams)
        if (this.#subscriptions.get(session)?.values().some(covers)) stream.notify(bytes);
    } else if (method === 'notifications/cancelled') {
      const path = ['params', 'requestId'];
      const named = message.get(...path);
      const [known] =
        this.#questions.entries().find(([, each]) => each.id === named && each.server === server) ?? [];
      if (this.#questions.delete(known))
        this.#streamFor(server)?.notify(yield* message.edit([[path, known]]));
    } else if (this.#exclusive) this.#streamFor(server)?.notify(bytes);
  }

  /** Takes a client's answer to a request of the server's. */
  *answer(message: Envelope): Steps<void> {
    const question = this.#questions.get(message.id);
    this.#questions.delete(message.id);
    question?.server.channel.write(yield* message.edit([[['id'], question.id]]));
  }

  *#ask(request: Envelope, id: string | number, server: ServerProcess): Steps<void> {
    if (server.channel.congested) return;
    if (request.method === 'ping') return server.channel.write(encode({ id, result: {} }));
    if (request.method === 'roots/list')
      return server.channel.write(methodNotFound(id, 'Roots are not supported.'));
    const stream = this.#exclusive ? this.#streamFor(server) : undefined;
    if (!stream) return server.channel.write(methodNotFound(id, this.#exclusive ? NOBODY : SHARED));
    const known = randomUUID();
    this.#questions.set(known, { id, server });
    if (this.#questions.size > MAX_QUESTIONS) this.#questions.delete(this.#questions.keys().next().value);
    stream.notify(yield* request.edit([[['id'], known]]));
  }

  /** Stdio does not say which request a message belongs to. The latest is the likeliest. */
  #streamFor(server: ServerProcess): AnswerWriter | undefined {
    const request = server.pending.findLast(({ listens, answer }) => !listens && answer.stream());
    return request?.answer ?? this.#streams.values().next().value;
  }
}

/** An update may name a part of the resource that was subscribed to. */
function isWithin(uri: string, followed: string): boolean {
  return (
    uri.startsWith(followed) && (followed.endsWith('/') || /^([/?#]|$)/.test(uri.slice(followed.length)))
  );
}
