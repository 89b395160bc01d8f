import { LRUCache } from 'lru-cache';
import type { Steps } from '../../core/async/slices.ts';
import { Refusal } from '../../core/refusal.ts';
import { STATELESS_VERSION } from '../../mcp/eras.ts';
import { LISTS, META, PROGRESS_TOKEN } from '../../mcp/vocabulary.ts';
import type { AnswerWriter } from '../transports/answer-writer.ts';
import { posting } from '../transports/ask.ts';
import { cancellationOf, methodNotFound } from '../transports/envelope.ts';
import type { Envelope, MemberChange } from '../transports/envelope.ts';
import { conversationOf } from '../transports/transport.ts';
import type { Transport } from '../transports/transport.ts';
import { CLIENT_INFO, SERVER_INFO, sharedCapabilities } from './greetings.ts';
import { LegacySession } from './legacy-session.ts';
import { cannotAsk, TranslatingSink, UNSHARED_CAPABILITIES } from './translation.ts';

const MAX_CLIENTS = 10_000;
/** A client has a session for each set of capabilities that it declares, and must not crowd out other clients. */
const SESSIONS_PER_CLIENT = 4;
const COMPLETE = { resultType: 'complete' };
/** A legacy server promises nothing about how long a result holds. */
const UNCACHED = { ...COMPLETE, ttlMs: 0, cacheScope: 'private' };
const CACHEABLE = new Set([...LISTS.map(({ method }) => method), 'resources/read', 'skills/get']);
const WITHOUT_MODERN_META: readonly MemberChange[] = [
  META.protocolVersion,
  META.clientCapabilities,
  CLIENT_INFO,
  'io.modelcontextprotocol/logLevel',
].map((key) => [['params', '_meta', key], undefined]);

/** Serves modern clients from a legacy server, in one session for each principal and client. */
export class LegacyServerBridge {
  readonly #transport: Transport;
  readonly #clients = new LRUCache<string, LRUCache<string, LegacySession>>({
    maxSize: MAX_CLIENTS,
    sizeCalculation: () => 1,
    dispose: (sessions) => sessions.clear(),
  });
  readonly #opening = new Map<string, Promise<LegacySession | Refusal>>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  *request(request: Envelope, answer: AnswerWriter, mayRepeat = true): Steps<void> {
    if (request.method?.startsWith('tasks/'))
      return answer.finish(methodNotFound(request.id), { status: 404 });
    const { context } = answer;
    const capabilities = sharedCapabilities(request.get('params', '_meta', META.clientCapabilities));
    const [client, declared] = [conversationOf(context), JSON.stringify(capabilities)];
    const key = `${client} ${declared}`;
    const known = this.#clients.get(client)?.get(declared);
    if (known) return yield* this.#serve(request, known, answer, mayRepeat);

    const open = async () => {
      const session = await LegacySession.open(this.#transport, context, capabilities).finally(() =>
        this.#opening.delete(key),
      );
      if (!(session instanceof Refusal)) this.#keep(client, declared, session);
      return session;
    };
    this.#opening.getOrInsertComputed(key, open).then((session) => {
      if (session instanceof Refusal) answer.fail(session);
      else answer.run(request.bytes, this.#serve(request, session, answer, mayRepeat));
    }, answer.fault);
  }

  close(): void {
    this.#clients.clear();
  }

  #keep(client: string, declared: string, session: LegacySession): void {
    const sessions =
      this.#clients.get(client) ??
      new LRUCache<string, LegacySession>({ max: SESSIONS_PER_CLIENT, dispose: (each) => each.retire() });
    this.#clients.set(client, sessions.set(declared, session));
    session.onOver = () => {
      if (sessions.peek(declared) !== session) return;
      sessions.delete(declared);
      if (sessions.size === 0) this.#clients.delete(client);
    };
  }

  *#serve(request: Envelope, session: LegacySession, answer: AnswerWriter, mayRepeat: boolean): Steps<void> {
    if (!answer.open) return;
    session.holdFor(answer);
    if (request.method === 'server/discover')
      return answer.finish(yield* discovery(request, session.greeting));
    if (request.method === 'subscriptions/listen') return session.listen(request, answer);
    const id = ++session.lastId;
    const changes: MemberChange[] = [[['id'], id], ...WITHOUT_MODERN_META];
    if (request.get(...PROGRESS_TOKEN) !== undefined) changes.push([PROGRESS_TOKEN, id]);
    const body = yield* request.edit(changes);
    if (!answer.open) return;

    // To a legacy server, a closed stream is not a cancellation.
    answer.onAbort = () => void session.tell(cancellationOf(id), answer.context);
    const sink = new TranslatingSink(answer, {
      message: (message) => translate(message, { request, id, session, answer }),
      refused: (status) => {
        if (!session.isForgotten(status)) return false;
        session.forget();
        if (mayRepeat) queueMicrotask(() => answer.run(request.bytes, this.request(request, answer, false)));
        return mayRepeat;
      },
    });
    answer.source = this.#transport.send(posting(body), session.contextFor(answer.context), sink);
  }
}

interface BridgedRequest {
  readonly request: Envelope;
  /** Its id and its progress token in the session. */
  readonly id: number;
  readonly session: LegacySession;
  readonly answer: AnswerWriter;
}

function* translate(message: Envelope, { request, id, session, answer }: BridgedRequest): Steps<void> {
  const { method } = message;
  if (method === undefined) {
    if (message.id !== id) return;
    const changes = message.merging(['result'], CACHEABLE.has(request.method ?? '') ? UNCACHED : COMPLETE);
    // The modern era has no code of its own for a resource that is not found.
    const recoded: MemberChange[] =
      message.get('error', 'code') === -32002 ? [[['error', 'code'], -32602]] : [];
    answer.finish(
      yield* message.edit([[['id'], request.id], ...(message.has('result') ? changes : recoded)]),
    );
  } else if (message.id !== undefined) {
    if (session.decline(message, answer.context)) answer.cancel(cannotAsk(request, COMPLETE));
  } else if (method === 'notifications/progress') {
    const [path, token] = [['params', 'progressToken'], request.get(...PROGRESS_TOKEN)];
    if (token !== undefined && message.get(...path) === id)
      answer.notify(yield* message.edit([[path, token]]));
  } else session.announce(method);
}

function discovery({ id }: Envelope, greeting: Envelope): Steps<Buffer> {
  const members = {
    ...UNCACHED,
    supportedVersions: [STATELESS_VERSION],
    protocolVersion: undefined,
    serverInfo: undefined,
  };
  return greeting.edit([
    [['id'], id],
    ...UNSHARED_CAPABILITIES,
    ...greeting.merging(['result'], members),
    ...greeting.merging(['result', '_meta'], { [SERVER_INFO]: greeting.get('result', 'serverInfo') }),
  ]);
}
