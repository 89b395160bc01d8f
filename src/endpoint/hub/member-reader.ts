import { randomUUID } from 'node:crypto';
import type { Steps } from '../../core/async/slices.ts';
import type { Capability } from '../../core/capability.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Lease } from '../../gate/limits/lease.ts';
import { isStateless } from '../../gate/request/context.ts';
import { EACH_ITEM, locate } from '../../mcp/json/locate.ts';
import { parseJson } from '../../mcp/json/read.ts';
import { members, SCALAR, select, WHOLE } from '../../mcp/json/select.ts';
import { capabilityOf } from '../../mcp/vocabulary.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { declaredBy } from '../sessions/client-session.ts';
import { sendToMember } from './fan-out.ts';
import type { MemberCaller, MemberReply } from './fan-out.ts';

/** One definition, in the bytes that its server wrote. */
export interface ListItem {
  readonly capability: Capability;
  readonly bytes: Buffer;
}

export interface ListPage {
  readonly items: readonly ListItem[];
  readonly nextCursor?: string | undefined;
}

/** What one member may add to the gateway's memory, and to a list that others share. */
const LIMITS = { size: 8 * 2 ** 20, definition: 2 ** 20, depth: 200, pages: 1000, items: 100_000 };
const METHOD_NOT_FOUND = -32601;
const ANSWER = members(
  {},
  {
    method: SCALAR,
    error: members({}, { code: SCALAR }),
    result: members({}, { nextCursor: SCALAR, capabilities: WHOLE, instructions: SCALAR }),
  },
);
const SPEC_TYPES: Readonly<Record<string, 'Tool' | 'Prompt' | 'Resource' | 'ResourceTemplate'>> = {
  tools: 'Tool',
  prompts: 'Prompt',
  resources: 'Resource',
  resourceTemplates: 'ResourceTemplate',
};

let sdk: Promise<typeof import('@modelcontextprotocol/client')> | undefined;
export const loadSpecTypes = async () => (await (sdk ??= import('@modelcontextprotocol/client'))).isSpecType;

/** Reads a member's greeting and lists at the caller's cost. Each method gives `undefined` if the member fails it. */
export class MemberReader implements Disposable {
  readonly #member: MemberCaller;
  readonly #lease: Lease;
  readonly #timer: NodeJS.Timeout;
  #reply: MemberReply | undefined;
  #size = 0;
  #ended = false;

  constructor(member: MemberCaller, timeout: number) {
    this.#member = member;
    this.#lease = member.gate.leaseFor(member.context);
    this.#lease.onShed = () => this[Symbol.dispose]();
    this.#timer = setTimeout(() => this[Symbol.dispose](), timeout).unref();
  }

  /** The result's `capabilities` and `instructions`. */
  async greeting(): Promise<JsonObject | undefined> {
    const { context } = this.#member;
    const answer = isStateless(context)
      ? await this.#ask('server/discover', {})
      : await this.#ask('initialize', JSON.parse(declaredBy(context)) as JsonObject);
    return isObject(answer?.message.result) ? answer.message.result : undefined;
  }

  async #page(list: List, cursor?: string): Promise<ListPage | undefined> {
    const answer = await this.#ask(list.method, { cursor });
    if (valueAt(answer?.message, ['error', 'code']) === METHOD_NOT_FOUND) return { items: [] };
    if (!isObject(answer?.message.result)) return undefined;
    const { nextCursor } = answer.message.result;
    const items = await this.#lease.run(this.#itemsIn(answer.bytes, list, await loadSpecTypes()));
    if (items instanceof Refusal) return undefined;
    return { items, nextCursor: typeof nextCursor === 'string' && nextCursor ? nextCursor : undefined };
  }

  /** Up to `count` pages as one. If a later one fails, the result goes on from there. */
  async pages(list: List, cursor: string | undefined, count: number): Promise<ListPage | undefined> {
    const first = await this.#page(list, cursor);
    if (!first?.nextCursor || first.nextCursor === cursor || count === 1) return first;
    const rest = await this.pages(list, first.nextCursor, count - 1);
    return rest ? { items: first.items.concat(rest.items), nextCursor: rest.nextCursor } : first;
  }

  async all(list: List): Promise<ListItem[] | undefined> {
    const pages: ListPage[] = [];
    const cursors = new Set<string | undefined>();
    for (let cursor: string | undefined; !cursors.has(cursor) && cursors.size < LIMITS.pages;) {
      cursors.add(cursor);
      const page = await this.#page(list, cursor);
      if (!page) return undefined;
      pages.push(page);
      cursor = page.nextCursor;
      if (cursor === undefined) return pages.flatMap(({ items }) => items);
    }
    return undefined;
  }

  [Symbol.dispose](): void {
    this.#ended = true;
    clearTimeout(this.#timer);
    this.#reply?.drop();
    this.#lease.release();
  }

  /** The stream may carry other messages first, and may stay open after the answer. */
  async #ask(method: string, given: JsonObject): Promise<{ message: JsonObject; bytes: Buffer } | undefined> {
    if (this.#ended) return undefined;
    const { context } = this.#member;
    const params = isStateless(context)
      ? { ...given, _meta: JSON.parse(declaredBy(context)) as JsonObject }
      : given;
    const waiting: Buffer[] = [];
    let wake = () => {};
    const reply = (this.#reply = sendToMember(this.#member, { id: randomUUID(), method, params }, (bytes) => {
      this.#size += bytes.length;
      if (this.#size > LIMITS.size || this.#lease.hold('answer', this.#size)) return this[Symbol.dispose]();
      waiting.push(bytes);
      wake();
    }));
    reply.onClose(() => wake());
    while (reply.open || waiting.length > 0) {
      const bytes = waiting.shift() ?? (await new Promise<void>((resolve) => (wake = resolve)));
      const read = bytes ? await this.#lease.run(select(bytes, ANSWER)) : undefined;
      const message = typeof read === 'object' && 'value' in read ? read.value : undefined;
      if (!bytes || !isObject(message) || message.method !== undefined) continue;
      setImmediate(() => reply.drop());
      return { message, bytes };
    }
    return undefined;
  }

  /** The official clients refuse a whole list for one malformed definition, so such a one is left out. */
  *#itemsIn(
    answer: Buffer,
    list: List,
    isSpecType: Awaited<ReturnType<typeof loadSpecTypes>>,
  ): Steps<ListItem[]> {
    const { access, route, context, gate } = this.#member;
    const located = yield* locate(answer, ['result', list.member, EACH_ITEM], { limit: LIMITS.items });
    const type = SPEC_TYPES[list.member];
    const items: ListItem[] = [];
    let malformed = 0;
    for (const { start, end } of typeof located === 'string' ? [] : located.spans) {
      yield;
      const parsed =
        end - start > LIMITS.definition
          ? 'too large'
          : parseJson(answer.toString('utf8', start, end), LIMITS.depth);
      const definition = typeof parsed === 'object' && isObject(parsed.value) ? parsed.value : {};
      const capability = capabilityOf(list, definition);
      // Before 2026-07-28, a tool's output had to be an object.
      const fitsEra =
        isStateless(context) ||
        !definition.outputSchema ||
        valueAt(definition, ['outputSchema', 'type']) === 'object';
      if (!capability || !fitsEra || (type && !isSpecType[type](definition))) malformed++;
      // The gate filters under the latest policy, while the list is kept for the view that it was asked under.
      else if (!(access.permit(capability) instanceof Refusal))
        items.push({ capability, bytes: Buffer.from(answer.subarray(start, end)) });
    }
    if (malformed > 0)
      gate.services.log.warn(
        { upstream: route.name, list: list.member, count: malformed },
        "malformed definitions were left out of an endpoint's list",
      );
    return items;
  }
}
