import { LRUCache } from 'lru-cache';
import { runInSlices } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { principalKey } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { encodeHeaderValue } from '../../mcp/eras.ts';
import { members, SCALAR, select } from '../../mcp/json/select.ts';
import type { Selection } from '../../mcp/json/select.ts';
import { mirroredInPage } from '../../mcp/param-headers.ts';
import { ask, posting } from '../transports/ask.ts';
import { encode } from '../transports/envelope.ts';
import type { SendContext, Transport } from '../transports/transport.ts';

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const LIMITS = { pages: 100, headers: 100, time: 10 * SECOND };

type Mirrored = readonly [header: string, path: readonly string[]];

const keyOf = (tool: string, { sender }: SendContext) =>
  JSON.stringify([principalKey(sender.principal), tool]);

/**
 * The `Mcp-Param-` headers that a modern server asks for in a tool's schema (Streamable HTTP, "Custom Headers from
 * Tool Parameters"). A legacy client sends none, and may have listed through another replica, so the server is asked.
 */
export class ParamHeaderWriter {
  readonly #transport: Transport;
  readonly #known = new LRUCache<string, Promise<Mirrored[]>>({ max: 10_000, ttl: MINUTE });

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** `context` and `meta` are those of the caller's own `tools/list`. */
  mirroredBy(tool: string, context: SendContext, meta: JsonObject): Promise<Mirrored[]> {
    const key = keyOf(tool, context);
    let known = this.#known.get(key);
    if (!known) this.#known.set(key, (known = this.#ask(tool, context, meta)));
    return known;
  }

  forget(tool: string, context: SendContext): void {
    this.#known.delete(keyOf(tool, context));
  }

  async #ask(tool: string, context: SendContext, meta: JsonObject): Promise<Mirrored[]> {
    const deadline = performance.now() + LIMITS.time;
    let cursor: string | undefined;
    for (let pages = 0; pages < LIMITS.pages; pages++) {
      const request = posting(encode({ id: 0, method: 'tools/list', params: { cursor, _meta: meta } }));
      const answer = await ask(this.#transport, request, context, Math.max(1, deadline - performance.now()));
      if (answer instanceof Refusal || !answer.body) break;
      const found = await runInSlices(mirroredInPage(answer.body, tool));
      if (typeof found !== 'string')
        return [...(found ?? [])].filter(([header]) => TOKEN.test(header)).slice(0, LIMITS.headers);
      cursor = found;
    }
    return [];
  }
}

/** The headers for a call, of which only the mirrored arguments are parsed. */
export function* headersFor(call: Buffer, mirrored: readonly Mirrored[]): Steps<string[]> {
  const headers: string[] = [];
  for (const [header, argument] of mirrored) {
    const path = ['params', 'arguments', ...argument];
    const selection = path.reduceRight<Selection>((inner, key) => members({}, { [key]: inner }), SCALAR);
    const selected = yield* select(call, selection);
    const value = typeof selected === 'string' ? undefined : valueAt(selected.value, path);
    if (value !== undefined && typeof value !== 'object') headers.push(header, encodeHeaderValue(`${value}`));
  }
  return headers;
}
