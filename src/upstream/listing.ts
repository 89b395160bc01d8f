import { addAbortListener } from 'node:events';
import {
  Client,
  InsufficientScopeError,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import { MINUTE, SECOND } from '../core/clock.ts';
import { formatDuration } from '../core/options.ts';
import { waitAtMost } from '../core/async/wait.ts';
import { APPS_EXTENSION, APPS_SETTINGS } from '../mcp/apps.ts';
import { SKILLS_EXTENSION } from '../mcp/skills.ts';
import { LISTS, PLURAL } from '../mcp/vocabulary.ts';
import { isPlain, readList, readUnlistedSkills, REQUEST_OPTIONS } from './list-pages.ts';
import type { Listed } from './list-pages.ts';

export type { Listed };

/** What a server offers, or what the lock holds of it. A name occurs once for each of its variants. */
export interface Catalogue {
  readonly instructions: readonly string[];
  readonly definitions: readonly Listed[];
}

export interface Listing extends Catalogue {
  /** The protocol revision that the server chose. */
  readonly version: string | undefined;
}

/** Reaches one server with the gateway's own credentials. */
export interface Lister {
  readonly url: string;
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
  /** For a server that has to be started first, in milliseconds. */
  readonly connectTimeout?: number;
}

export interface ListingOptions {
  readonly signal?: AbortSignal;
  /** The time limit of the whole listing, in milliseconds. */
  readonly deadline?: number;
  /** Whether plain resources are wanted. Default: they are. */
  readonly resources?: boolean;
  /** Whether to declare the MCP Apps extension. */
  readonly apps?: boolean;
  /** The URIs of skills to ask for, since a server need not list all that it has. */
  readonly skills?: readonly string[];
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

/** The server redirects its URL. The message leaves out the target's query, which can hold a secret. */
export class ListingRedirected extends Error {
  readonly status: number;
  readonly target: URL;

  constructor(status: number, target: URL) {
    super(`it answered HTTP ${status}, a redirect to ${target.origin}${target.pathname}`);
    this.status = status;
    this.target = target;
  }
}

const SESSION_END_TIMEOUT = 2 * SECOND;
const MAX_MEBIBYTES = 128;

/** Servers may word a tool differently for hosts of MCP Apps (MCP Apps, "Server Behavior"), so each kind gets a listing. */
export async function listAsEachHost(
  lister: Lister,
  options: ListingOptions,
  apps = true,
): Promise<Listing[]> {
  const plain = await listUpstream(lister, options);
  return apps ? [plain, await listUpstream(lister, { ...options, apps })] : [plain];
}

export const joinCatalogues = (all: readonly Catalogue[]): Catalogue => ({
  instructions: [...new Set(all.flatMap(({ instructions }) => instructions))],
  definitions: all.flatMap(({ definitions }) => definitions),
});

/** Everything that a server of either era offers, from every page. */
export async function listUpstream(lister: Lister, options: ListingOptions = {}): Promise<Listing> {
  const { url, fetch, connectTimeout = REQUEST_OPTIONS.timeout } = lister;
  const { signal, deadline = 5 * MINUTE, resources = true, apps, skills = [], onProgress } = options;
  // Servers keep some tools from clients that cannot sample, elicit or name roots. No such request is answered.
  const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };
  const extensions = { [SKILLS_EXTENSION]: {}, ...(apps && { [APPS_EXTENSION]: APPS_SETTINGS }) };
  const client = new Client(
    { name: 'gatehouse', version: '1' },
    { capabilities: { ...capabilities, extensions }, versionNegotiation: { mode: 'auto' } },
  );
  const { promise: givenUp, reject } = Promise.withResolvers<never>();
  const giveUp = (why: string) => reject(new Error(why));
  using _timer = setTimeout(giveUp, deadline, `the server was not listed within ${formatDuration(deadline)}`);
  using _listener = signal && addAbortListener(signal, () => giveUp('the listing was abandoned'));
  const transport = new StreamableHTTPClientTransport(new URL(url), { fetch: bounded(fetch, reject) });

  const read = async (): Promise<Listing> => {
    await client.connect(transport, { timeout: connectTimeout });
    let count = 0;
    const onPage = (more: number) => onProgress?.((count += more));
    const declared = client.getServerCapabilities();
    const hasSkills = declared?.extensions?.[SKILLS_EXTENSION] !== undefined;
    const offered = LISTS.filter((list) =>
      list.skill ? hasSkills : declared?.[PLURAL[list.kind]] && (resources || !isPlain(list)),
    );
    const listed = (await Promise.all(offered.map((list) => readList(client, list, onPage)))).flat();
    const definitions = hasSkills
      ? [...listed, ...(await readUnlistedSkills(client, listed, skills))]
      : listed;
    const instructions = client.getInstructions();
    return {
      version: client.getNegotiatedProtocolVersion(),
      instructions: instructions ? [instructions] : [],
      definitions,
    };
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

/** Ends a listing at a redirect, or at too many bytes, since the SDK's client buffers each answer whole. */
function bounded(fetch: Lister['fetch'], fail: (why: Error) => void): Lister['fetch'] {
  let room = MAX_MEBIBYTES * 2 ** 20;
  return async (url, init) => {
    // A listing has no use for the stream of a session's notifications.
    if (init?.method === 'GET' && !new Headers(init.headers).has('last-event-id'))
      return new Response(null, { status: 405 });
    const response = await fetch(url, { ...init, redirect: 'manual' });
    const { status, statusText, headers, body } = response;
    if (status >= 300 && status < 400) {
      await body?.cancel();
      const redirected = new ListingRedirected(status, new URL(headers.get('location') ?? '', url));
      fail(redirected);
      throw redirected;
    }
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        if ((room -= chunk.length) >= 0) return controller.enqueue(chunk);
        fail(new Error(`the server's lists are longer than ${MAX_MEBIBYTES} MiB`));
        controller.terminate();
      },
    });
    return body
      ? new Response(body.pipeThrough(counter), { status, statusText, headers: [...headers] })
      : response;
  };
}
