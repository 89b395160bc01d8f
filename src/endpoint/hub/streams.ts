import type { Steps } from '../../core/async/slices.ts';
import { waitAtMost } from '../../core/async/wait.ts';
import { valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { checkResource } from '../../gate/authorize/resources.ts';
import { UNKNOWN_TASK } from '../../gate/seals/unseal.ts';
import { META, PLURAL } from '../../mcp/vocabulary.ts';
import { encode } from '../../upstream/transports/envelope.ts';
import { ownerOfTask } from '../resolve.ts';
import { declaredBy, keyOfSession } from '../sessions/client-session.ts';
import { MEMBER_WAIT, usableMembers } from './fan-out.ts';
import type { MemberCaller } from './fan-out.ts';
import { openMembers } from './hub-request.ts';
import type { HubRequest } from './hub-request.ts';
import { ACKNOWLEDGED, MergedStream } from './merged-stream.ts';

/** What a client follows on one member, beside changes to the lists. */
type Followed = Record<'resourceSubscriptions' | 'taskIds', Json[]>;

const NO_SESSION = new Refusal('http_method_not_allowed', 'only a session has a stream.');
const nothingFollowed = (): Followed => ({ resourceSubscriptions: [], taskIds: [] });

/** A session's `GET` stream, which follows each member from the time that the session has one with it. */
export function sessionStream(hub: HubRequest): Refusal | undefined {
  const { request, gate, sessions } = hub;
  const { session } = request.context;
  const stream = new MergedStream(hub);
  const refusal = session ? stream.start() : NO_SESSION;
  if (!session || refusal) return refusal;

  let hasMembers = false;
  const followAll = async () => {
    const open = await openMembers(hub);
    hasMembers = open.length > 0;
    for (const member of open) stream.follow(member, 'GET');
  };
  const onOpened = (upstream: string) => {
    const member = usableMembers(request.context, gate).find(({ route }) => route.name === upstream);
    hasMembers = true;
    if (member) stream.follow(member, 'GET', true);
  };
  const key = keyOfSession(session.id);
  sessions.opened.on(key, onOpened);
  stream.defer(() => sessions.opened.off(key, onOpened));
  // Only the store tells of a session that another replica has opened.
  stream.onTick = () => void ((sessions.shared || hasMembers) && followAll());
  stream.open();
  void followAll();
  return undefined;
}

/** `subscriptions/listen`: each member is asked for its own part, and the client gets one acknowledgement. */
export async function listen(hub: HubRequest): Promise<Refusal | undefined> {
  const { request, gate } = hub;
  const { context } = request;
  const followed = await context.lease.run(splitFollowed(hub));
  if (followed instanceof Refusal) return followed;
  const stream = new MergedStream(hub);
  const refusal = stream.start();
  if (refusal) return refusal;

  const id = context.requestId;
  const flags = Object.values(PLURAL).map((list) => `${list}ListChanged`);
  const lists = Object.fromEntries(
    flags.flatMap((flag) =>
      valueAt(context.message?.params, ['notifications', flag]) === true ? [[flag, true]] : [],
    ),
  ) as JsonObject;
  const _meta = JSON.parse(declaredBy(context)) as JsonObject;
  const follow = (member: MemberCaller) => {
    const notifications = { ...lists, ...withoutEmpty(followed.get(member.route.name)) };
    const message = { id, method: 'subscriptions/listen', params: { _meta, notifications } };
    return Object.keys(notifications).length > 0 ? stream.follow(member, message) : undefined;
  };

  const granted = nothingFollowed();
  const waiting = new Map<string, () => void>();
  stream.onAcknowledged = (upstream, notifications) => {
    for (const key of ['resourceSubscriptions', 'taskIds'] as const) {
      const given = valueAt(notifications, [key]);
      if (!waiting.has(upstream) || !Array.isArray(given)) continue;
      const [asked, accepted] = [followed.get(upstream)?.[key] ?? [], new Set(given)];
      // A task's seal may have been renewed, so only a URI can be compared.
      granted[key].push(...asked.filter((each) => key === 'taskIds' || accepted.has(each)));
    }
    waiting.get(upstream)?.();
    waiting.delete(upstream);
  };
  const acknowledged = usableMembers(context, gate).map((member) => {
    const { promise, resolve } = Promise.withResolvers<void>();
    waiting.set(member.route.name, resolve);
    return Promise.race([promise, follow(member)?.closed]);
  });
  await waitAtMost(MEMBER_WAIT, Promise.all(acknowledged));
  const notifications = { ...lists, ...withoutEmpty(granted) };
  stream.open(
    encode({ method: ACKNOWLEDGED, params: { _meta: { [META.subscriptionId]: id }, notifications } }),
  );
  stream.onTick = () => usableMembers(request.context, gate).forEach(follow);
  return undefined;
}

/** As on a direct path, one resource or task that the caller may not follow refuses the request. */
function* splitFollowed({ request: { context }, gate }: HubRequest): Steps<Map<string, Followed> | Refusal> {
  const { endpoint, settings, token, intent, message } = context;
  const followed = new Map<string, Followed>();
  for (const capability of intent.capabilities) {
    const upstream = endpoint.names.ownerOf(capability)?.upstream;
    const route = endpoint.members.find(({ name }) => name === upstream) ?? endpoint.route;
    const access = settings.policy.accessOf(token.identity, route.name);
    const refusal = checkResource({ route, access }, capability.name, 'watch');
    if (refusal) return refusal;
    followed.getOrInsertComputed(route.name, nothingFollowed).resourceSubscriptions.push(capability.name);
    yield;
  }
  const taskIds = valueAt(message?.params, ['notifications', 'taskIds']) ?? [];
  if (!Array.isArray(taskIds)) return UNKNOWN_TASK;
  for (const taskId of taskIds) {
    const route = ownerOfTask(taskId, context, gate.seals);
    if (!route) return UNKNOWN_TASK;
    followed.getOrInsertComputed(route.name, nothingFollowed).taskIds.push(taskId);
    yield;
  }
  return followed;
}

const withoutEmpty = (followed: Followed | undefined): JsonObject =>
  Object.fromEntries(Object.entries(followed ?? {}).filter(([, each]) => each.length > 0));
