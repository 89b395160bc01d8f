import { categoryOf } from '../../core/capability.ts';
import { SECOND } from '../../core/clock.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { VERSIONS } from '../../mcp/eras.ts';
import type { Message } from '../../mcp/message.ts';
import { LISTS, META, PLURAL } from '../../mcp/vocabulary.ts';
import { agreeVersion, eraOf, SERVER_INFO } from '../eras/greetings.ts';
import type { Catalogue } from '../listing.ts';
import type { Pins } from '../pinning/pins.ts';
import type { AnswerWriter } from '../transports/answer-writer.ts';
import { encode } from '../transports/envelope.ts';

type LockRequest = Pick<Message, 'id' | 'method' | 'params'>;

const MAX_MESSAGE = 64 * 1024;
const LOOK_EVERY = 2 * SECOND;
const ALWAYS = new Set(['initialize', 'server/discover', 'ping', 'logging/setLevel', 'subscriptions/listen']);
const KINDS = Object.values(PLURAL);
const CAPABILITIES = Object.fromEntries(KINDS.map((kind) => [kind, { listChanged: true }]));

/** Stands in for an upstream towards someone who has not linked it, so that their client connects and sees its tools. */
export class LockServer {
  readonly #name: string;
  readonly #pinned: Catalogue | undefined;
  readonly #pins: Pins | undefined;

  constructor(name: string, pinned: Catalogue | undefined, pins: Pins | undefined) {
    this.#name = name;
    this.#pinned = pinned;
    this.#pins = pins;
  }

  /** Without a lock, a list is refused, which at least tells the person where to link. */
  answers(message: Message | undefined): boolean {
    if (message && message.bytes.length > MAX_MESSAGE) return false;
    if (message?.method === undefined || message.id === undefined) return true;
    return (
      ALWAYS.has(message.method) ||
      (this.#pinned !== undefined && LISTS.some(({ method }) => method === message.method))
    );
  }

  /** `session` is the id for a session that the message opens. */
  answer(message: LockRequest, answer: AnswerWriter, session?: string): void {
    const { id, method } = message;
    if (id === undefined || method === undefined) return answer.finish();
    const modern = eraOf(answer.context) === 'modern' && {
      resultType: 'complete',
      ttlMs: 0,
      cacheScope: 'private',
    };
    answer.finish(encode({ id, result: { ...modern, ...this.#resultOf(message) } }), { session });
  }

  /** A session's stream, or `subscriptions/listen`. Once the person has linked, it announces new lists and ends. */
  listen(message: LockRequest | undefined, answer: AnswerWriter, hasLinked: () => Promise<boolean>): void {
    const params: JsonObject = message ? { _meta: { [META.subscriptionId]: message.id } } : {};
    const lists = KINDS.filter(
      (kind) => !message || valueAt(message.params, ['notifications', `${kind}ListChanged`]) === true,
    );
    if (!answer.stream()) return answer.finish(undefined, { status: 406 });
    const notifications = Object.fromEntries(lists.map((kind) => [`${kind}ListChanged`, true]));
    if (message)
      answer.notify(
        encode({ method: 'notifications/subscriptions/acknowledged', params: { ...params, notifications } }),
      );
    const look = async () => {
      if (!answer.open) return;
      if (!(await hasLinked())) return lookLater();
      for (const kind of lists)
        answer.notify(encode({ method: `notifications/${kind}/list_changed`, params }));
      answer.finish(message && encode({ id: message.id, result: { resultType: 'complete', ...params } }));
    };
    const lookLater = (): void => void setTimeout(() => void look(), LOOK_EVERY).unref();
    lookLater();
  }

  #resultOf({ method, params }: LockRequest): JsonObject {
    const serverInfo = { name: this.#name, version: '1' };
    const greeting = { capabilities: CAPABILITIES, instructions: this.#pinned?.instructions.at(-1) };
    if (method === 'initialize')
      return { ...greeting, protocolVersion: agreeVersion(params.protocolVersion), serverInfo };
    if (method === 'server/discover')
      return {
        ...greeting,
        supportedVersions: [...VERSIONS].reverse(),
        _meta: { [SERVER_INFO]: serverInfo },
      };
    const list = LISTS.find((each) => each.method === method);
    if (!list) return {};
    const category = categoryOf({ ...list, name: '' });
    // The gate takes a listed definition as confirmed by its server, which one that is still unchecked must not become.
    const shown = (this.#pinned?.definitions ?? []).filter(
      ({ capability }) =>
        categoryOf(capability) === category && this.#pins?.statusOf(capability) === 'pinned',
    );
    return {
      [list.member]: [
        ...new Map(shown.map(({ capability, definition }) => [capability.name, definition])).values(),
      ],
    };
  }
}
