import { addAbortListener } from 'node:events';
import {
  Client,
  InsufficientScopeError,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Capability } from '../core/capability.ts';
import { MINUTE, SECOND } from '../core/clock.ts';
import { canonicalJson } from '../core/canonical-json.ts';
import { isObject } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { formatDuration } from '../core/options.ts';
import { waitAtMost } from '../core/async/wait.ts';
import { capabilityOf, LISTS, PLURAL } from '../mcp/vocabulary.ts';
import type { List } from '../mcp/vocabulary.ts';

export interface Listed {
  readonly capability: Capability;
  readonly definition: JsonObject;
}

export interface Listing {
  /** The protocol revision that the server chose. */
  readonly version: string | undefined;
  readonly instructions: string | undefined;
  readonly definitions: readonly Listed[];
}

/** Reaches one server with the gateway's own credentials. */
export interface Lister {
  readonly url: string;
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
}

export interface ListingOptions {
  readonly signal?: AbortSignal;
  /** The time limit of the whole listing, in milliseconds. */
  readonly deadline?: number;
  /** Whether plain resources are wanted. Default: they are. */
  readonly resources?: boolean;
  /** Called after each page with the number of definitions so far. */
  readonly onProgress?: (count: number) => void;
}

/** An HTTP error from the server. Its body is left out, since it can be a whole page, and it can repeat the credential. */
export class ListingRefused extends Error {
  readonly status: number;

  constructor(status: number) {
    super(`it answered HTTP ${status}`);
    this.status = status;
  }
}

const TIMEOUT = 20 * SECOND;
const SESSION_END_TIMEOUT = 2 * SECOND;
const MAX_PAGES = 10_000;
const MAX_DEFINITIONS = 100_000;
const MAX_MEBIBYTES = 128;
/** A file server can list without end, and plain resources are not pinned, so the rest are left unread. */
const MAX_RESOURCES = 10_000;
const METHOD_NOT_FOUND = -32601;

/** Definitions are kept whole. The client's own schemas would drop the members that they do not know. */
const page = z.looseObject({ nextCursor: z.string().nullish() });

/** Everything that a server of either era offers, from every page. */
export async function listUpstream({ url, fetch }: Lister, options: ListingOptions = {}): Promise<Listing> {
  const { signal, deadline = 5 * MINUTE, resources = true, onProgress } = options;
  // Servers keep some tools from clients that cannot sample, elicit or name roots. No such request is answered.
  const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };
  const client = new Client(
    { name: 'gatehouse', version: '1' },
    { capabilities, versionNegotiation: { mode: 'auto' } },
  );
  const { promise: givenUp, reject } = Promise.withResolvers<never>();
  const giveUp = (why: string) => reject(new Error(why));
  using _timer = setTimeout(giveUp, deadline, `the server was not listed within ${formatDuration(deadline)}`);
  using _listener = signal && addAbortListener(signal, () => giveUp('the listing was abandoned'));
  const transport = new StreamableHTTPClientTransport(new URL(url), { fetch: bounded(fetch, giveUp) });

  const read = async (): Promise<Listing> => {
    await client.connect(transport, { timeout: TIMEOUT });
    let count = 0;
    const onPage = (more: number) => onProgress?.((count += more));
    const offered = LISTS.filter(
      (list) => client.getServerCapabilities()?.[PLURAL[list.kind]] && (resources || !isPlain(list)),
    );
    const definitions = (await Promise.all(offered.map((list) => readList(client, list, onPage)))).flat();
    const version = client.getNegotiatedProtocolVersion();
    return { version, instructions: client.getInstructions(), definitions };
  };
  try {
    return await Promise.race([read(), givenUp]);
  } catch (error) {
    if (error instanceof InsufficientScopeError) throw new ListingRefused(403);
    throw error instanceof SdkHttpError ? new ListingRefused(error.status) : error;
  } finally {
    const ended = transport.terminateSession().catch(() => {});
    await waitAtMost(SESSION_END_TIMEOUT, ended);
    await client.close();
    await transport.close();
  }
}

const isPlain = ({ kind, template }: List) => kind === 'resource' && !template;

/** Limits the bytes of one listing, since the SDK's client buffers each answer whole. */
function bounded(fetch: Lister['fetch'], giveUp: (why: string) => void): Lister['fetch'] {
  let room = MAX_MEBIBYTES * 2 ** 20;
  return async (url, init) => {
    // A listing has no use for the stream of a session's notifications.
    if (init?.method === 'GET' && !new Headers(init.headers).has('last-event-id'))
      return new Response(null, { status: 405 });
    const response = await fetch(url, init);
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        if ((room -= chunk.length) >= 0) return controller.enqueue(chunk);
        giveUp(`the server's lists are longer than ${MAX_MEBIBYTES} MiB`);
        controller.terminate();
      },
    });
    const { status, statusText, headers, body } = response;
    return body
      ? new Response(body.pipeThrough(counter), { status, statusText, headers: [...headers] })
      : response;
  };
}

async function readList(client: Client, list: List, onPage: (count: number) => void): Promise<Listed[]> {
  const found: Listed[] = [];
  const cursors = new Set<string>();
  let cursor: string | undefined;
  while (cursors.size < MAX_PAGES && found.length <= MAX_DEFINITIONS) {
    const result = await client
      .request({ method: list.method, params: { cursor } }, page, { timeout: TIMEOUT })
      .catch((error: unknown) => {
        // A server may offer resources and have no templates.
        if ((error as { code?: unknown }).code !== METHOD_NOT_FOUND) throw error;
      });
    const items = result?.[list.member];
    const before = found.length;
    for (const definition of Array.isArray(items) ? items.filter(isObject) : []) {
      const capability = capabilityOf(list, definition);
      if (capability) found.push({ capability, definition });
    }
    onPage(found.length - before);
    cursor = result?.nextCursor ?? undefined;
    if (cursor === undefined || (isPlain(list) && found.length >= MAX_RESOURCES)) return found;
    // An empty cursor is a cursor, but some servers end each list with one, so the repeated page is dropped.
    if (cursor === '' && cursors.has(''))
      return [...new Map(found.map((each) => [canonicalJson(each.definition), each])).values()];
    if (cursors.has(cursor)) throw new Error(`${list.method} gives the same cursor again and again`);
    cursors.add(cursor);
  }
  throw new Error(`${list.method} has more than ${MAX_PAGES} pages or ${MAX_DEFINITIONS} definitions`);
}
