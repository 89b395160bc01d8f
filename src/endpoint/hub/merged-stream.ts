import { Sequence } from '../../core/async/sequence.ts';
import type { Steps } from '../../core/async/slices.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { INTERNAL_ERROR } from '../../core/refusal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { RelayHandle } from '../../gate/request/in-flight-request.ts';
import { announceChange } from '../../gate/request/watchdog.ts';
import { members, SCALAR, select, WHOLE } from '../../mcp/json/select.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { declaredBy } from '../sessions/client-session.ts';
import { sendToMember, usableMembers } from './fan-out.ts';
import type { MemberCaller, MemberReply } from './fan-out.ts';
import type { HubRequest } from './hub-request.ts';

export const ACKNOWLEDGED = 'notifications/subscriptions/acknowledged';
const NOTICE = members({}, { method: SCALAR, params: members({}, { notifications: WHOLE }) });
const TICK = 2 * SECOND;

interface MemberStream {
  reply: MemberReply | undefined;
  /** How long its last wait was, and when it may be opened again. */
  backoff: number;
  dueAt: number;
  /** The bytes of its messages that have yet to go to the client. */
  queued: number;
}

/** One stream to the client, fed by a stream from each of its members. One that breaks is opened again. */
export class MergedStream implements RelayHandle {
  readonly streaming = true;
  readonly resumable = false;
  /** Is called now and then, to `follow` the members that should have a stream. */
  onTick: (() => void) | undefined;
  onAcknowledged: ((upstream: string, notifications: Json | undefined) => void) | undefined;
  readonly #hub: HubRequest;
  readonly #members = new Map<string, MemberStream>();
  readonly #cleanUp = new DisposableStack();
  readonly #sequence = new Sequence(() => this.#hub.request.finish({ refusal: INTERNAL_ERROR }));
  /** What came before the stream began. */
  #early: [MemberStream, Buffer][] | undefined = [];

  constructor(hub: HubRequest) {
    this.#hub = hub;
  }

  /** Takes over the request. */
  start(): Refusal | undefined {
    const { request, catalogues } = this.#hub;
    const refusal =
      request.state.is === 'aborted' ? request.state.refusal : request.context.lease.becomeStream();
    if (refusal) return refusal;
    request.forwarded(this, false);
    this.#cleanUp.use(setInterval(() => this.onTick?.(), TICK).unref());
    const listener = (upstream: string, key: string, lists: readonly List[]) =>
      this.#catalogueChanged(upstream, key, lists);
    catalogues.listeners.add(listener);
    this.defer(() => catalogues.listeners.delete(listener));
    return undefined;
  }

  /** Begins the client's stream. */
  open(first?: Buffer): void {
    const { reply } = this.#hub.request.context.incoming;
    const sources = () => [...this.#members.values()].flatMap((each) => each.reply?.source ?? []);
    let paused: ReturnType<typeof sources> = [];
    reply.openStream(200, []);
    reply.pace({
      pause: () => (paused = sources()).forEach((source) => source.pause()),
      resume: () => paused.splice(0).forEach((source) => source.resume()),
    });
    if (first) reply.event({ event: 'message', data: first });
    for (const [stream, bytes] of this.#early ?? []) this.#send(stream, bytes);
    this.#early = undefined;
  }

  defer(cleanUp: () => void): void {
    this.#cleanUp.defer(cleanUp);
  }

  /** Opens a member's stream, unless it is open or must wait. With `anew`, the member has a new session. */
  follow(member: MemberCaller, message: JsonObject | 'GET', anew = false): MemberReply | undefined {
    const { name } = member.route;
    const { monotonic } = member.gate.services;
    if (anew) this.#members.get(name)?.reply?.drop();
    if (anew) this.#members.delete(name);
    const stream = this.#members.getOrInsert(name, { reply: undefined, backoff: 0, dueAt: 0, queued: 0 });
    if (this.#cleanUp.disposed || stream.reply || monotonic() < stream.dueAt) return undefined;
    const reply = (stream.reply = sendToMember(
      member,
      message,
      (bytes) => {
        stream.queued += bytes.length;
        if (stream.queued > member.context.settings.limits.answerSize) reply.drop();
        this.#sequence.add(bytes.length, this.#relay(name, stream, bytes));
      },
      this.#hub.request.authorization,
    ));
    reply.onClose(() => {
      stream.reply = undefined;
      stream.backoff = reply.streaming ? 0 : Math.min(2 * stream.backoff + TICK, MINUTE);
      stream.dueAt = monotonic() + stream.backoff;
    });
    return reply;
  }

  fits(): boolean {
    const { request } = this.#hub;
    const { lease, incoming } = request.context;
    const held = this.#members.values().reduce((sum, { queued }) => sum + queued, incoming.reply.unread);
    const refusal = lease.hold('answer', held);
    if (refusal) request.finish('closed');
    return !refusal;
  }

  abort(): void {
    this.#cleanUp.dispose();
    for (const { reply } of this.#members.values()) reply?.drop();
  }

  *#relay(upstream: string, stream: MemberStream, bytes: Buffer): Steps<void> {
    const read = yield* select(bytes, NOTICE);
    const passes = typeof read === 'object' && isObject(read.value) && this.#passes(upstream, read.value);
    if (!passes) stream.queued -= bytes.length;
    else if (this.#early) this.#early.push([stream, bytes]);
    else this.#send(stream, bytes);
  }

  #send(stream: MemberStream, data: Buffer): void {
    stream.queued -= data.length;
    this.#hub.request.context.incoming.reply.event({ event: 'message', data });
  }

  /** No member may answer or acknowledge the client's request, which is to all of them. */
  #passes(upstream: string, { method, params }: JsonObject): boolean {
    if (typeof method !== 'string') return false;
    if (method === ACKNOWLEDGED) this.onAcknowledged?.(upstream, valueAt(params, ['notifications']));
    if (method.endsWith('/list_changed')) this.#hub.catalogues.expire(upstream);
    return method !== ACKNOWLEDGED;
  }

  #catalogueChanged(upstream: string, key: string, lists: readonly List[]): void {
    const { request, gate, catalogues } = this.#hub;
    const { context } = request;
    const member = usableMembers(context, gate).find(({ route }) => route.name === upstream);
    if (member && catalogues.keyOf(member, declaredBy(context)) === key)
      for (const { kind } of lists) announceChange(context, PLURAL[kind]);
  }
}
