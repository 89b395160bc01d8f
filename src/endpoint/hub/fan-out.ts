/** The hub asks a member by entering the gate again as the same client, so the member's own policy, pins and masks apply. */
import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Pausable, Reply } from '../../gate/reply/reply.ts';
import { isStateless } from '../../gate/request/context.ts';
import type { CallerOnRoute, RequestContext } from '../../gate/request/context.ts';
import type { GateEntrance } from '../../gate/services.ts';
import type { SseEvent } from '../../mcp/sse.ts';
import { authorize } from '../../policy/evaluate/authorize.ts';
import { encode } from '../../upstream/transports/envelope.ts';

/** The longest that one member can hold up an answer that is merged from several. */
export const MEMBER_WAIT = 3000;

/** A caller's request to an endpoint, as far as one member goes. */
export interface MemberCaller extends CallerOnRoute {
  readonly context: RequestContext;
  readonly gate: GateEntrance;
}

/** The members on which the caller can use something. No other is ever contacted for them. */
export function usableMembers(context: RequestContext, gate: GateEntrance): MemberCaller[] {
  const { endpoint, settings, token } = context;
  return endpoint.members
    .map((route) => ({ route, access: settings.policy.accessOf(token.identity, route.name), context, gate }))
    .filter(
      ({ access }) => access.kinds.length > 0 && !(authorize(access, [], undefined) instanceof Refusal),
    );
}

/** Sends a message, or with `GET` or `DELETE` none, to a member. `onMessage` gets what the gate lets through. */
export function sendToMember(
  { route, context, gate }: MemberCaller,
  message: JsonObject | 'GET' | 'DELETE',
  onMessage: (bytes: Buffer) => void = () => {},
  authorization = context.incoming.headers.authorization,
): MemberReply {
  const { incoming, endpoint, session } = context;
  const hasBody = typeof message === 'object';
  const headers = {
    authorization,
    accept: 'application/json, text/event-stream',
    'mcp-protocol-version': incoming.headers['mcp-protocol-version'],
    'mcp-method': hasBody && isStateless(context) ? (message.method as string) : undefined,
  };
  const reply = new MemberReply(onMessage);
  const readBody = (check: (size: number) => Refusal | undefined) => {
    const body = encode(hasBody ? message : {});
    return check(body.length) ?? body;
  };
  const fanOut = { upstream: route.name, session };
  void gate.serve(
    { verb: hasBody ? 'POST' : message, headers, reply, readBody, fanOut },
    endpoint,
    context.settings,
  );
  return reply;
}

/** Takes the gate's answer for one member. Event ids are dropped, since a merged stream cannot be resumed. */
export class MemberReply implements Reply {
  status = 0;
  streaming = false;
  events = 0;
  readonly unread = 0;
  source: Pausable | undefined;
  readonly closed = new Promise<void>((resolve) => queueMicrotask(() => this.onClose(resolve)));
  readonly #onMessage: (bytes: Buffer) => void;
  #listeners: (() => void)[] | undefined = [];

  constructor(onMessage: (bytes: Buffer) => void) {
    this.#onMessage = onMessage;
  }

  get open(): boolean {
    return this.#listeners !== undefined;
  }

  send(status: number, _headers: readonly string[], message?: Buffer): void {
    this.status ||= status;
    if (message && this.open) this.#onMessage(message);
    queueMicrotask(() => this.drop());
  }

  openStream(status: number): void {
    this.status ||= status;
    this.streaming = true;
  }

  event({ data, event }: SseEvent): void {
    this.events++;
    if (data?.length && this.open && (event || 'message') === 'message') this.#onMessage(data);
  }

  pace(source: Pausable): void {
    this.source = source;
  }

  /** Only calls wait for their record, and the hub makes none. */
  waitFor(): void {}

  drop(): void {
    const listeners = this.#listeners ?? [];
    this.#listeners = undefined;
    for (const listener of listeners) listener();
  }

  onClose(listener: () => void): void {
    if (this.#listeners) this.#listeners.push(listener);
    else listener();
  }
}
