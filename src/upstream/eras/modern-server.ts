import { randomUUID } from 'node:crypto';
import { runInSlices } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import type { JsonObject } from '../../core/json.ts';
import { encodeHeaderValue, STATELESS_VERSION } from '../../mcp/eras.ts';
import { methodOf } from '../../mcp/methods.ts';
import { META, PLURAL } from '../../mcp/vocabulary.ts';
import type { AnswerWriter } from '../transports/answer-writer.ts';
import { posting } from '../transports/ask.ts';
import { encode, methodNotFound } from '../transports/envelope.ts';
import type { Envelope } from '../transports/envelope.ts';
import type { SendContext, Transport } from '../transports/transport.ts';
import { agreeVersion, modernMeta, SERVER_INFO } from './greetings.ts';
import { headersFor, ParamHeaderWriter } from './param-headers.ts';
import { cannotAsk, translated, TranslatingSink, UNSHARED_CAPABILITIES } from './translation.ts';

const SESSION_PREFIX = 'gatehouse-stateless.';
const ANSWERED_HERE = new Set(['ping', 'logging/setLevel']);
const NOT_SHARED = /^(tasks\/|resources\/(un)?subscribe$)/;
const ALL_LISTS = Object.fromEntries(Object.values(PLURAL).map((list) => [`${list}ListChanged`, true]));

/** A session that a modern server knows nothing of. Its id holds all its state, so any replica can serve it. */
export const newSession = (capabilities: JsonObject) =>
  `${SESSION_PREFIX}${randomUUID()}.${Buffer.from(JSON.stringify(capabilities)).toString('base64url')}`;

export const isBridgedSession = (session: string | undefined) => session?.startsWith(SESSION_PREFIX) === true;

function capabilitiesOf({ session = '' }: SendContext): JsonObject {
  return JSON.parse(
    Buffer.from(session.slice(session.lastIndexOf('.') + 1), 'base64url').toString(),
  ) as JsonObject;
}

/** The session's id goes along for a transport that runs a process for each. An HTTP server ignores it. */
export const modernContext = (context: SendContext, method: string, ...headers: string[]) =>
  translated(
    context,
    context.session,
    'mcp-protocol-version',
    STATELESS_VERSION,
    'mcp-method',
    method,
    ...headers,
  );

/** The answer to `initialize`, made of the server's answer to `server/discover`. */
export function initialization(request: Envelope, discovery: Envelope): Steps<Buffer> {
  return discovery.edit([
    [['id'], request.id],
    ...UNSHARED_CAPABILITIES,
    ...discovery.merging(['result'], {
      protocolVersion: agreeVersion(request.get('params', 'protocolVersion')),
      serverInfo: discovery.get('result', '_meta', SERVER_INFO) ?? { name: 'server', version: '0' },
      supportedVersions: undefined,
      resultType: undefined,
      ttlMs: undefined,
      cacheScope: undefined,
    }),
  ]);
}

function toolOf(request: Envelope): string | undefined {
  const name = request.method === 'tools/call' && request.get('params', 'name');
  return typeof name === 'string' ? name : undefined;
}

/** Serves the sessions of legacy clients from a modern server. */
export class ModernServerBridge {
  readonly #transport: Transport;
  readonly #paramHeaders: ParamHeaderWriter | undefined;

  constructor(transport: Transport, hasHeaders: boolean) {
    this.#transport = transport;
    this.#paramHeaders = hasHeaders ? new ParamHeaderWriter(transport) : undefined;
  }

  *request(request: Envelope, answer: AnswerWriter): Steps<void> {
    const { id, method = '' } = request;
    if (ANSWERED_HERE.has(method)) return answer.finish(encode({ id, result: {} }));
    if (NOT_SHARED.test(method)) return answer.finish(methodNotFound(id));
    const { context } = answer;
    const meta = modernMeta(capabilitiesOf(context));
    const changes = request.merging(['params', '_meta'], meta);
    const body = yield* request.edit([...changes, [['params', 'task'], undefined]]);
    const tool = toolOf(request);
    if (tool === undefined || !this.#paramHeaders) return this.#send(request, body, [], answer);
    this.#paramHeaders
      .mirroredBy(tool, modernContext(context, 'tools/list'), meta)
      .then((mirrored) => runInSlices(headersFor(body, mirrored)))
      .then((headers) => this.#send(request, body, headers, answer))
      .catch(answer.fault);
  }

  /** Serves the session's stream, for changes to the lists. */
  listen(answer: AnswerWriter): void {
    const method = 'subscriptions/listen';
    const params = { _meta: modernMeta(capabilitiesOf(answer.context)), notifications: ALL_LISTS };
    const sink = new TranslatingSink(answer, {
      *message(message) {
        if (message.method?.endsWith('/list_changed'))
          answer.notify(yield* message.edit([[['params', '_meta', META.subscriptionId], undefined]]));
        else if (message.has('error')) answer.finish(undefined, { status: 405 });
      },
    });
    const listening = { ...posting(encode({ id: 0, method, params })), listens: true };
    answer.source = this.#transport.send(listening, modernContext(answer.context, method), sink);
  }

  #send(request: Envelope, body: Buffer, mirrored: readonly string[], answer: AnswerWriter): void {
    if (!answer.open) return;
    const { method = '' } = request;
    const routedBy = methodOf(method)?.routedBy;
    const name = routedBy && request.get('params', routedBy);
    const named = typeof name === 'string' ? ['mcp-name', encodeHeaderValue(name)] : [];
    const context = modernContext(answer.context, method, ...named, ...mirrored);
    const sink = new TranslatingSink(answer, {
      message: (message) => this.#translate(message, request, answer),
    });
    answer.source = this.#transport.send(posting(body), context, sink);
  }

  *#translate(message: Envelope, request: Envelope, answer: AnswerWriter): Steps<void> {
    if (message.method !== undefined)
      return message.id === undefined ? answer.notify(message.bytes) : undefined;
    if (message.id !== request.id) return;
    const tool = toolOf(request);
    // -32020: the headers do not fit the tool's schema, which may have changed.
    if (tool !== undefined && message.get('error', 'code') === -32020)
      this.#paramHeaders?.forget(tool, answer.context);
    // -32021: the server needs a capability that was not declared.
    const asks =
      message.get('result', 'resultType') === 'input_required' || message.get('error', 'code') === -32021;
    answer.finish(asks ? cannotAsk(request) : yield* message.edit([[['result', 'resultType'], undefined]]));
  }
}
