import type { Capability } from '../../core/capability.ts';
import { Refusal } from '../../core/refusal.ts';
import { encodeHeaderValue, VERSIONS } from '../../mcp/eras.ts';
import { PIECE_SIZE } from '../../mcp/json/read-large.ts';
import type { HeaderList } from '../../upstream/upstream.ts';
import { ListCache } from '../filter/list-cache.ts';
import type { Attempt, DecisionRecorder } from '../record/decision-recorder.ts';
import { expectsAnswer, senderOf } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import { OutputSchemas } from '../screen/output-schemas.ts';
import { UnansweredIds } from '../screen/request-ids.ts';
import type { Seals } from '../seals/seals.ts';
import type { Outbound } from '../seals/unseal.ts';
import type { GateServices } from '../services.ts';
import { Relay } from './relay.ts';
import type { RelayParts } from './relay.ts';

const PASSED_UP = new Set(['accept', 'accept-language', 'user-agent']);
const TRACE_CONTEXT = new Set(['traceparent', 'tracestate']);
const NOW_HELD = new Refusal(
  'approval_pending',
  'this call has not run because it has just come to need approval; repeat it.',
);

export function credentialsFor({
  context,
}: InFlightRequest): HeaderList | Refusal | Promise<HeaderList | Refusal> {
  return context.route.upstream.credentialsFor(senderOf(context), context.message);
}

/** The only way from the gate to an upstream. */
export class Forwarder {
  readonly #recorder: DecisionRecorder;
  readonly #parts: RelayParts;

  constructor(seals: Seals, recorder: DecisionRecorder, services: GateServices) {
    this.#recorder = recorder;
    const [lists, schemas, ids] = [new ListCache(), new OutputSchemas(), new UnansweredIds()];
    this.#parts = { seals, lists, schemas, ids, recorder, services };
  }

  /**
   * Sends the request, or returns why not. It may have waited for a credential, a hook or the disk since it
   * was authorized, and a cancellation, a stop or a loss of access in that time still counts.
   */
  async forward(
    request: InFlightRequest,
    { body: unsealed, resumes, taskId, taskTools }: Outbound,
    checkedHeaders: HeaderList,
    attempt?: Attempt,
  ): Promise<Refusal | undefined> {
    const body =
      unsealed && attempt?.span
        ? await request.context.lease.run(attempt.span.withContext(unsealed))
        : unsealed;
    if (body instanceof Refusal) return body;
    while (request.stale) {
      const obligations = await request.reauthorize();
      if (obligations instanceof Refusal) return obligations;
      if (obligations.approvers.length > 0 && !attempt?.entry.approvedBy) return NOW_HELD;
    }
    const { context, state } = request;
    if (state.is === 'aborted') return state.refusal;
    const reused = this.#parts.ids.take(context);
    if (reused) return reused;
    if (attempt) this.#recorder.allowed(context);
    else if (resumes?.call) request.recorded(this.#recorder.resume(resumes.call.callId));

    const { incoming, route, message, intent, session, settings } = context;
    const call = attempt?.note ?? resumes?.call;
    const own = attempt?.span ? [...checkedHeaders, ...attempt.span.headers] : checkedHeaders;
    const relay = new Relay(request, call, calledBy(context, call?.tool, taskTools), this.#parts);
    request.forwarded(relay, call !== undefined || expectsAnswer(message));
    const exchange = route.upstream.transport.send(
      {
        verb: incoming.verb,
        body,
        listens: intent.method.listens ?? false,
        isRequest: expectsAnswer(message),
      },
      {
        sender: senderOf(context),
        headers: headersFor(context, taskId ?? context.renamed?.name, own),
        session: session?.id,
        cookie: session?.cookie,
        lastEventId: resumes?.id,
        maxSize: settings.limits.answerSize,
      },
      relay,
    );
    relay.attach(exchange);
    if (attempt) dropArguments(request, attempt);
    return undefined;
  }
}

/** The capability whose results an answer carries: that of the call, of the resumed call or of the task. */
function calledBy(
  { intent }: RequestContext,
  tool: string | undefined,
  taskTools: readonly Capability[],
): Capability | undefined {
  if (intent.method.call) return intent.capabilities[0];
  if (intent.method.routedBy === 'taskId') return taskTools[0];
  return tool === undefined ? undefined : { kind: 'tool', name: tool };
}

/** A call can take an hour, and meanwhile only its bytes need be kept. */
function dropArguments(request: InFlightRequest, { note, entry }: Attempt): void {
  const { context } = request;
  const { message, lease } = context;
  if (!message || message.bytes.length <= PIECE_SIZE) return;
  note.detach();
  // The form of a refusal depends on whether the call asked for a task.
  const params = message.params.task ? { task: {} } : {};
  request.learn({ ...context, message: { ...message, body: {}, params } });
  lease.hold('request', message.bytes.length + 2 * (entry.arguments?.length ?? 0));
}

/** Headers cross by allowlist. `own` are the proxy's, and replace any of the client's by the same name. */
function headersFor(
  { incoming, message, intent }: RequestContext,
  routingName: string | undefined,
  own: HeaderList,
) {
  const headers = [...own];
  const isOwn = (name: string) => own.some((each, at) => at % 2 === 0 && each.toLowerCase() === name);
  for (const name in incoming.headers) {
    const value = incoming.headers[name];
    if (typeof value !== 'string') continue;
    if (name === 'mcp-name') {
      if (intent.method.routedBy)
        headers.push(name, routingName === undefined ? value : encodeHeaderValue(routingName));
    } else if (name === 'mcp-method') {
      if (message) headers.push(name, value);
    } else if (name === 'mcp-protocol-version') {
      if (VERSIONS.has(value) && !isOwn(name)) headers.push(name, value);
    } else if (PASSED_UP.has(name) ? !isOwn(name) : TRACE_CONTEXT.has(name) && !isOwn('traceparent')) {
      headers.push(name, value);
    }
  }
  return headers;
}
