import { randomUUID } from 'node:crypto';
import type { Steps } from '../../../../core/async/slices.ts';
import { SECOND } from '../../../../core/clock.ts';
import type { Json, JsonObject } from '../../../../core/json.ts';
import { invalidAnswer, Refusal } from '../../../../core/refusal.ts';
import { META, PROGRESS_TOKEN } from '../../../../mcp/vocabulary.ts';
import type { AnswerWriter } from '../../answer-writer.ts';
import { cancellationOf, encode } from '../../envelope.ts';
import type { Envelope, MemberChange } from '../../envelope.ts';
import { StdioChannel } from './channel.ts';
import type { ChildTree } from './child.ts';
import type { CommandServices } from '../services.ts';

/** An answer that takes longer becomes a stream, whose keep-alives stop clients and proxies from giving up. */
const STREAM_AFTER = 5 * SECOND;
const SUBSCRIPTION = ['_meta', META.subscriptionId];
const CONGESTED = new Refusal(
  'overloaded',
  'the server has stopped reading its requests, so try again later.',
);

/** A client's request that the process has not answered, with the names that the client knows it by. */
export interface PendingRequest {
  readonly id: Json | undefined;
  readonly progressToken: Json | undefined;
  readonly listens: boolean;
  readonly answer: AnswerWriter;
  readonly since: number;
}

/**
 * One running server, which many clients may share. Each request gets a new id, which is its progress token too, so
 * nothing that names a request can reach the caller of another. The id is random: a server may print a caller's text
 * on stdout, where it would pass for a message.
 */
export class ServerProcess {
  readonly channel: StdioChannel;
  /** The limit of a line, which follows that of the latest request. */
  maxSize: number;
  readonly #services: CommandServices;
  readonly #unsolicited: (message: Envelope) => Steps<void>;
  readonly #pending = new Map<Json | undefined, PendingRequest>();
  readonly #asked = new Map<Json | undefined, (answer: Envelope | undefined) => void>();

  /** `unsolicited` gets the server's requests, and the notifications that name no request. */
  constructor(
    child: ChildTree,
    maxSize: number,
    services: CommandServices,
    unsolicited: (message: Envelope) => Steps<void>,
  ) {
    this.maxSize = maxSize;
    this.#services = services;
    this.#unsolicited = unsolicited;
    this.channel = new StdioChannel(child, services, {
      maxSize: () => this.maxSize,
      message: (message) => this.#route(message),
      lost: (id, why) => {
        this.#asked.get(id)?.(undefined);
        this.#take(id)?.answer.fail(invalidAnswer(why));
      },
    });
    void this.channel.closed.then((how) => {
      for (const id of this.#pending.keys()) this.#take(id)?.answer.fail(brokeOff(how));
      for (const resolve of this.#asked.values()) resolve(undefined);
    });
  }

  get pending(): PendingRequest[] {
    return [...this.#pending.values()];
  }

  /** A request of the gateway's own. There is no answer if the process ends first. */
  ask(method: string, params: JsonObject): Promise<Envelope | undefined> {
    if (this.channel.closing) return Promise.resolve(undefined);
    const id = randomUUID();
    const { promise, resolve } = Promise.withResolvers<Envelope | undefined>();
    this.#asked.set(id, resolve);
    this.channel.write(encode({ id, method, params }));
    return promise.finally(() => this.#asked.delete(id));
  }

  *request(request: Envelope, answer: AnswerWriter): Steps<void> {
    if (this.channel.congested) return answer.fail(CONGESTED);
    if (this.channel.closing) return answer.fail(brokeOff('was ending'));
    const id = randomUUID();
    const progressToken = request.get(...PROGRESS_TOKEN);
    const listens = request.method === 'subscriptions/listen';
    this.maxSize = answer.context.maxSize;
    this.#pending.set(id, {
      id: request.id,
      progressToken,
      listens,
      answer,
      since: this.#services.monotonic(),
    });
    answer.onAbort = () => this.#cancel(id);
    const changes: MemberChange[] = [[['id'], id]];
    if (progressToken !== undefined) changes.push([PROGRESS_TOKEN, id]);
    const renamed = yield* request.edit(changes);
    if (this.#pending.has(id)) this.channel.write(renamed);
  }

  cancel(matches: (request: PendingRequest) => boolean): void {
    for (const [id, request] of this.#pending) if (matches(request)) this.#cancel(id as string);
  }

  streamSlowAnswers(now: number): void {
    for (const { answer, since } of this.#pending.values()) if (now - since > STREAM_AFTER) answer.stream();
  }

  #cancel(id: string): void {
    const request = this.#take(id);
    if (request) this.channel.write(cancellationOf(id));
    request?.answer.finish();
  }

  #take(id: Json | undefined): PendingRequest | undefined {
    const request = this.#pending.get(id);
    this.#pending.delete(id);
    return request;
  }

  *#route(message: Envelope): Steps<void> {
    const { id, method } = message;
    if (method === undefined) return yield* this.#answer(message);
    if (id !== undefined) return yield* this.#unsolicited(message);
    const isProgress = method === 'notifications/progress';
    const path = isProgress ? ['params', 'progressToken'] : ['params', ...SUBSCRIPTION];
    const named = message.get(...path);
    if (named === undefined && !isProgress) return yield* this.#unsolicited(message);
    const request = this.#pending.get(named);
    const known = isProgress ? request?.progressToken : request?.listens ? request.id : undefined;
    if (known === undefined) return;
    // A server ends a subscription by cancelling it.
    if (method === 'notifications/cancelled') this.#take(named)?.answer.finish();
    else request?.answer.notify(yield* message.edit([[path, known]]));
  }

  *#answer(message: Envelope): Steps<void> {
    const request = this.#pending.get(message.id);
    if (!request) return this.#asked.get(message.id)?.(message);
    const changes: MemberChange[] = [[['id'], request.id]];
    if (request.listens && message.has('result', '_meta'))
      changes.push([['result', ...SUBSCRIPTION], request.id]);
    const renamed = yield* message.edit(changes);
    this.#take(message.id)?.answer.finish(renamed);
  }
}

function brokeOff(how: string): Refusal {
  const detail = `the process ${how}`;
  return new Refusal('upstream_unreachable', 'the server ended before it answered; the call may have run.', {
    detail,
  });
}
