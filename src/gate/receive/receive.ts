import { Refusal } from '../../core/refusal.ts';
import { checkRouting } from '../../mcp/eras.ts';
import type { RoutingHeaders } from '../../mcp/eras.ts';
import { PIECE_SIZE } from '../../mcp/json/read-large.ts';
import { readMessage } from '../../mcp/message.ts';
import type { Message, Unreadable } from '../../mcp/message.ts';
import { BODILESS, intentOf } from '../../mcp/methods.ts';
import { NO_ACCESS } from '../../policy/evaluate/authorize.ts';
import { checkEndpointScopes } from '../authorize/authorize.ts';
import { isStateless } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { Seals } from '../seals/seals.ts';
import { parsedWeight } from './arguments.ts';

/** The body of a caller with no permission here is read only to name, and to record, what is refused. */
const UNADMITTED_LIMIT = 64 * 1024;
const WRONG_VERB = new Refusal('http_method_not_allowed', 'use POST, GET or DELETE.');

/** Reads a request's message, and finds the upstream that it is for and what it asks of that. */
export async function receive(request: InFlightRequest, seals: Seals): Promise<Refusal | undefined> {
  const { incoming, lease } = request.context;
  const limited = lease.check();
  if (limited) {
    // The body is dropped at the caller's pace.
    void incoming.readBody(() => limited, lease);
    return limited;
  }
  const read = incoming.verb === 'POST' ? await readBody(request.context) : undefined;
  const { context } = request;
  if (read && 'refusal' in read) {
    request.learn({ ...context, requestId: read.id });
    return read.refusal;
  }
  const { route, message, renamed } = context.endpoint.resolve(read, context, seals);
  const access = context.settings.policy.accessOf(context.token.identity, route.name);
  const asked =
    checkRouting(incoming.headers as RoutingHeaders, read) ??
    (message ? intentOf(message, isStateless(context)) : (BODILESS[incoming.verb] ?? WRONG_VERB));
  const intent = asked instanceof Refusal ? context.intent : asked;
  request.learn({ ...context, route, access, message, renamed, requestId: message?.id, intent });
  return asked instanceof Refusal ? asked : checkEndpointScopes(context);
}

async function readBody({
  incoming,
  access,
  lease,
  settings,
}: RequestContext): Promise<Message | Unreadable> {
  const { limits } = settings;
  const bytes = await incoming.readBody((size) => {
    if (!access.admitted && size > Math.min(UNADMITTED_LIMIT, limits.requestSize)) return NO_ACCESS;
    if (size > limits.requestSize)
      return new Refusal('request_too_large', `the body may have at most ${limits.requestSize} bytes.`);
    return lease.hold('request', size);
  }, lease);
  if (bytes instanceof Refusal) return { refusal: bytes };
  const mayParse = (json: Buffer, values: number) =>
    lease.hold('request', bytes.length + parsedWeight(json, values));
  const message = await lease.run(readMessage(bytes, limits, mayParse));
  if (message instanceof Refusal) return { refusal: message };
  if ('refusal' in message) return message;
  // A small message is weighed only once it is parsed, and can then take twenty times its size.
  const refusal =
    (message.bytes.length <= PIECE_SIZE ? mayParse(message.bytes, message.values) : undefined) ??
    (message.bytes === bytes ? undefined : lease.hold('original', bytes.length));
  return refusal ? { refusal, id: message.id } : message;
}
