import { waitAtMost } from '../../core/async/wait.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { followSession } from '../../gate/forward/session.ts';
import { expectsAnswer, headerOf, isStateless, sameAgent } from '../../gate/request/context.ts';
import type { InFlightRequest } from '../../gate/request/in-flight-request.ts';
import { unseal } from '../../gate/seals/unseal.ts';
import type { GateEntrance, Hub } from '../../gate/services.ts';
import type { Route } from '../../gate/settings.ts';
import { isRequestId } from '../../mcp/message.ts';
import { LISTS, META } from '../../mcp/vocabulary.ts';
import { authorize } from '../../policy/evaluate/authorize.ts';
import { declaredBy, keyOfSession, newClientSession } from '../sessions/client-session.ts';
import { STORE_DOWN } from '../sessions/member-transport.ts';
import { WHOLE_LISTS } from './catalogues.ts';
import { MEMBER_WAIT, sendToMember, usableMembers } from './fan-out.ts';
import type { MemberCaller } from './fan-out.ts';
import { greetingOf } from './greeting.ts';
import { openMembers, resultFor } from './hub-request.ts';
import type { HubParts, HubRequest } from './hub-request.ts';
import { pagedList, wholeList } from './lists.ts';
import { listen, sessionStream } from './streams.ts';

/** Gives the message to answer with, or none, as for a notification. */
type HubHandler = (hub: HubRequest) => Buffer | Refusal | void | Promise<Buffer | Refusal | void>;

const LEVELS = ['debug', 'info', 'notice', 'warning', 'error', 'critical', 'alert', 'emergency'];
const NOT_AVAILABLE = new Refusal('method_not_found', 'this method is not available.');
const NO_CAPABILITIES = new Refusal('invalid_params', `params._meta must hold ${META.clientCapabilities}.`);
const UNKNOWN_LEVEL = new Refusal('invalid_params', `level must be one of ${LEVELS.join(', ')}.`);

const greet: HubHandler = async (hub) =>
  resultFor(hub.request.context, await greetingOf(hub, declaredBy(hub.request.context)));

/** What the endpoint does about each message that names no member. */
const HANDLERS = new Map<string, HubHandler>([
  ['initialize', greet],
  ['server/discover', (hub) => (isStateless(hub.request.context) ? greet(hub) : NOT_AVAILABLE)],
  ['ping', ({ request }) => resultFor(request.context, {})],
  ...LISTS.map((list): [string, HubHandler] => [
    list.method,
    (hub) => (WHOLE_LISTS.includes(list) ? wholeList(hub, list) : pagedList(hub, list)),
  ]),
  ['logging/setLevel', setLevel],
  ['resources/unsubscribe', unsubscribe],
  ['notifications/initialized', () => {}],
  ['notifications/cancelled', cancel],
  [
    'notifications/roots/list_changed',
    async (hub) =>
      tell(
        (await openMembers(hub)).filter(({ route }) => route.roots),
        {},
      ),
  ],
  ['notifications/progress', tellSoleMember],
  ['notifications/tasks/status', tellSoleMember],
  [
    'DELETE',
    async (hub) =>
      waitForAll((await openMembers(hub)).map((member) => sendToMember(member, 'DELETE').closed)),
  ],
]);

/** Answers what is sent to an endpoint and names none of its members. */
export class EndpointHub implements Hub {
  readonly #members: readonly Route[];
  readonly #parts: HubParts;

  constructor(members: readonly Route[], parts: HubParts) {
    this.#members = members;
    this.#parts = parts;
  }

  get version(): string {
    return this.#parts.directory.version + this.#members.map(({ pins }) => pins?.version).join('');
  }

  async serve(request: InFlightRequest, gate: GateEntrance): Promise<Refusal | undefined> {
    const { context } = request;
    const { access, intent, message, incoming, lease } = context;
    const hub = { ...this.#parts, request, gate };
    // The endpoint itself declares nothing, so a name that no member owns is refused like any undeclared one.
    const admitted = authorize(access, intent.method.listens ? [] : intent.capabilities, undefined);
    if (admitted instanceof Refusal) return admitted;
    const declared = valueAt(message?.params, ['_meta', META.clientCapabilities]);
    if (isStateless(context) && expectsAnswer(message) && !isObject(declared)) return NO_CAPABILITIES;
    if (intent.method.listens && message) return listen(hub);
    if (intent.method.listens && !headerOf(context, 'last-event-id')) return sessionStream(hub);
    const handler = HANDLERS.get(message ? (message.method ?? '') : incoming.verb);
    if (!handler) {
      const unknown = await lease.run(unseal(context, gate.seals));
      return unknown instanceof Refusal ? unknown : NOT_AVAILABLE;
    }

    const body = await handler(hub);
    if (body instanceof Refusal) return body;
    if (request.state.is === 'aborted') return request.state.refusal;
    if (!request.stale || !body) return finish(hub, body ?? undefined);
    // The answer was put together under settings that have been replaced meanwhile.
    const renewed = await request.reauthorize();
    return renewed instanceof Refusal ? renewed : request.context.route.hub?.serve(request, gate);
  }
}

function finish({ request, gate }: HubRequest, body: Buffer | undefined): undefined {
  const { context } = request;
  const status = body || !context.message ? 200 : 202;
  const session =
    context.message?.method === 'initialize' ? newClientSession(declaredBy(context)) : undefined;
  const followed = followSession(context, { status, session }, gate.seals, gate.services.supervision);
  request.finish({ status, headers: followed ? ['mcp-session-id', followed.sealed] : [], body });
}

const waitForAll = (replies: readonly Promise<void>[]) => waitAtMost(MEMBER_WAIT, Promise.all(replies));

/** Repeats the client's message to these members, with these params. Their answers are not needed. */
function tell(members: readonly MemberCaller[], params: JsonObject): Promise<void> {
  return waitForAll(
    members.map((member) => {
      const { id, method } = member.context.message ?? {};
      return sendToMember(member, { id, method, params }).closed;
    }),
  );
}

async function setLevel(hub: HubRequest): Promise<Buffer | Refusal> {
  const { context } = hub.request;
  const level = LEVELS.find((each) => each === context.message?.params.level);
  if (!level) return UNKNOWN_LEVEL;
  try {
    if (context.session) await hub.sessions.setLevel(keyOfSession(context.session.id), level);
  } catch {
    return STORE_DOWN;
  }
  await tell(await openMembers(hub), { level });
  return resultFor(context, {});
}

/** The answer is the same whoever owns the URI, and whether or not anyone does. */
async function unsubscribe(hub: HubRequest): Promise<Buffer> {
  const { context } = hub.request;
  const uri = context.message?.params.uri;
  const owner = typeof uri === 'string' ? hub.directory.ownerOf({ kind: 'resource', name: uri }) : undefined;
  await tell(
    (await openMembers(hub)).filter(({ route }) => route.name === owner?.upstream),
    { uri },
  );
  return resultFor(context, {});
}

/** A request that is not on this replica may be any member's. Then each is told its id, and not the reason. */
function cancel({ request: { context }, gate }: HubRequest): Promise<void> | undefined {
  const { requestId, reason } = context.message?.params ?? {};
  if (!isRequestId(requestId)) return undefined;
  const named = gate.requests.all
    .map((each) => each.context)
    .filter(
      (each) =>
        each.requestId === requestId &&
        each.endpoint.name === context.endpoint.name &&
        each.session?.run === context.session?.run,
    );
  const members = usableMembers(context, gate);
  const owners = members.filter(({ access }) => named.some((each) => sameAgent(each.access, access)));
  return owners.length > 0
    ? tell(owners, { requestId, reason: typeof reason === 'string' ? reason : undefined })
    : tell(members, { requestId });
}

/** These carry a token of some member's own making, and no other member may read them. */
async function tellSoleMember(hub: HubRequest): Promise<void> {
  const { message } = hub.request.context;
  const open = await openMembers(hub);
  if (open.length === 1 && message && message.bytes.length < 2 ** 16) await tell(open, message.params);
}
