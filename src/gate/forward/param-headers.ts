import { LRUCache } from 'lru-cache';
import { MINUTE, SECOND } from '../../core/clock.ts';
import { keysOf, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { principalKey } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { APPS_EXTENSION, APPS_SETTINGS } from '../../mcp/apps.ts';
import { mismatch, STATELESS_VERSION } from '../../mcp/eras.ts';
import { mirroredInPage, mirrors, PARAM_HEADER } from '../../mcp/param-headers.ts';
import type { MirroredArguments } from '../../mcp/param-headers.ts';
import { META } from '../../mcp/vocabulary.ts';
import type { HeaderList } from '../../upstream/upstream.ts';
import { argumentsOf, headerOf, isStateless, senderOf } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

const NONE: HeaderList = [];
const MAX_PAGES = 100;
const LIST_TIMEOUT = 10 * SECOND;
/** A call with more arguments than this is not searched for one of a header's name. */
const MAX_NAMES = 256;
const LIST_HEADERS = Object.entries({
  accept: 'application/json, text/event-stream',
  'mcp-protocol-version': STATELESS_VERSION,
  'mcp-method': 'tools/list',
}).flat();

/**
 * Whatever stands between the gateway and a server may route by an `Mcp-Param-*` header, so one goes up only if it
 * says what the checked arguments say. Only the tool's schema tells which argument that is. The client may have
 * listed it through another replica, so the gate asks the server, as this caller.
 */
export class ParamHeaders {
  readonly #known = new LRUCache<string, Promise<MirroredArguments | undefined>>({
    max: 10_000,
    ttl: MINUTE,
  });

  /** Those of a call's headers that may go up. One that disagrees with its argument refuses the call. */
  check(context: RequestContext, credentials: HeaderList): HeaderList | Promise<HeaderList | Refusal> {
    const [capability] = context.intent.capabilities;
    if (capability?.kind !== 'tool' || !isStateless(context)) return NONE;
    const names = Object.keys(context.incoming.headers).filter((name) => name.startsWith(PARAM_HEADER));
    return names.length === 0 ? NONE : this.#check(context, capability.name, names, credentials);
  }

  async #check(context: RequestContext, tool: string, names: string[], credentials: HeaderList) {
    const { route, access } = context;
    const key = JSON.stringify([route.name, route.upstream.identity, principalKey(access.principal), tool]);
    const known = await this.#known.get(key);
    const agreed = known && agreeing(context, names, known);
    if (Array.isArray(agreed) && agreed.length === 2 * names.length) return agreed;

    // The schema may have changed since it was read.
    const asked = askServer(context, tool, credentials);
    this.#known.set(key, asked);
    const mirrored = await asked;
    return mirrored ? agreeing(context, names, mirrored) : NONE;
  }
}

/** A header that the schema does not declare is taken to mirror the argument of its own name. */
function agreeing(context: RequestContext, names: string[], mirrored: MirroredArguments): string[] | Refusal {
  const args = argumentsOf(context);
  const headers: string[] = [];
  for (const name of names) {
    const text = headerOf(context, name) ?? '';
    const verdicts = pathsOf(name, args, mirrored).map((path) => mirrors(text, args, path));
    if (verdicts.includes(false)) return mismatch('Mcp-Param');
    if (verdicts.includes(true)) headers.push(name, text);
  }
  return headers;
}

function pathsOf(header: string, args: JsonObject, mirrored: MirroredArguments): (readonly string[])[] {
  const declared = mirrored.get(header);
  if (declared) return [declared];
  const [keys, name] = [keysOf(args), header.slice(PARAM_HEADER.length)];
  const isNamesake = (key: string) => key.length === name.length && key.toLowerCase() === name;
  return keys.length > MAX_NAMES ? [] : keys.filter(isNamesake).map((key) => [key]);
}

/** `undefined` if the server's tools cannot be read to their end. */
async function askServer(context: RequestContext, tool: string, credentials: HeaderList) {
  const { id, lease, message } = context;
  const deadline = performance.now() + LIST_TIMEOUT;
  const isAppsHost = valueAt(message?.params._meta, [META.clientCapabilities, 'extensions', APPS_EXTENSION]);
  const _meta = {
    [META.protocolVersion]: STATELESS_VERSION,
    [META.clientCapabilities]: isAppsHost ? { extensions: { [APPS_EXTENSION]: APPS_SETTINGS } } : {},
  };
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const request = { jsonrpc: '2.0', id, method: 'tools/list', params: { cursor, _meta } };
    const answer = await lastMessage(context, request, credentials, deadline);
    const page = answer && (await lease.run(mirroredInPage(answer, tool)));
    lease.hold('answer', 0);
    if (typeof page !== 'string') return page instanceof Refusal ? undefined : page;
    cursor = page;
  }
  return undefined;
}

/** The last message of the answer to `request`. What is held of it counts towards the caller's limits. */
async function lastMessage(
  context: RequestContext,
  request: JsonObject,
  credentials: HeaderList,
  deadline: number,
) {
  const { promise, resolve } = Promise.withResolvers<Buffer | undefined>();
  using _timer = setTimeout(() => resolve(undefined), Math.max(0, deadline - performance.now()));
  let last: Buffer | undefined;
  const exchange = context.route.upstream.transport.send(
    { verb: 'POST', body: Buffer.from(JSON.stringify(request)), listens: false },
    {
      sender: senderOf(context),
      headers: [...credentials, ...LIST_HEADERS],
      session: undefined,
      lastEventId: undefined,
      maxSize: context.settings.limits.answerSize,
    },
    {
      begin() {},
      message: (bytes) => (last = bytes?.length ? bytes : last),
      buffered: (bytes) => context.lease.hold('answer', bytes + (last?.length ?? 0)) && resolve(undefined),
      end: () => resolve(last),
      fail: () => resolve(undefined),
    },
  );
  return promise.finally(() => exchange.abort());
}
