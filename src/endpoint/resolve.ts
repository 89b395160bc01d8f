import type { Capability } from '../core/capability.ts';
import { isObject } from '../core/json.ts';
import type { Json } from '../core/json.ts';
import { headerOf, isStateless } from '../gate/request/context.ts';
import type { RequestContext } from '../gate/request/context.ts';
import type { Seals } from '../gate/seals/seals.ts';
import type { Resolution, Route } from '../gate/settings.ts';
import type { Message } from '../mcp/message.ts';
import { methodOf } from '../mcp/methods.ts';
import type { Caller } from '../supervision/supervision.ts';

/** Each member's key is tried on a seal, so a text that is too long to be one is not tried at all. */
const MAX_SEAL = 8192;

/**
 * Finds the member that a message is for, by the name in it or by the member that its seal is bound to. A message
 * that names none stays on the endpoint's own route.
 */
export function resolveMessage(
  members: ReadonlyMap<string, Route>,
  message: Message | undefined,
  context: RequestContext,
  seals: Seals,
): Resolution {
  const { endpoint, incoming } = context;
  const to = (route: Route | undefined) => ({ route: route ?? endpoint.route, message, renamed: undefined });
  if (incoming.fanOut) return to(members.get(incoming.fanOut.upstream));
  const method = methodOf(message?.method);
  if (!message || !method?.names || method.listens) return to(issuerOfSeal(message, context, seals));

  const [calledAs] = method.names(message.params);
  const owner = calledAs && endpoint.names.ownerOf(calledAs);
  const route = owner && members.get(owner.upstream);
  return route && owner.capability.name !== calledAs.name
    ? rename(route, message, calledAs, owner.capability.name)
    : to(route);
}

/** The bytes are edited later, together with the seals in them. */
function rename(route: Route, message: Message, calledAs: Capability, name: string): Resolution {
  const { ref } = message.params;
  const inRef = message.method === 'completion/complete' && isObject(ref);
  const params = inRef ? { ...message.params, ref: { ...ref, name } } : { ...message.params, name };
  const path = inRef ? ['params', 'ref', 'name'] : ['params', 'name'];
  return {
    route,
    message: { ...message, params, body: { ...message.body, params } },
    renamed: { calledAs, name, path },
  };
}

/** The member that gave out the task, the request or the event that a message names. */
function issuerOfSeal(
  message: Message | undefined,
  context: RequestContext,
  seals: Seals,
): Route | undefined {
  if (methodOf(message?.method)?.routedBy === 'taskId')
    return ownerOfTask(message?.params.taskId, context, seals);
  if (message?.method !== undefined) return undefined;
  const session = sessionOf(context, seals);
  return message
    ? issuerOf(message.id, context, (caller, id) => seals.openRequest(caller, session, id))
    : issuerOf(
        context.incoming.verb === 'GET' ? headerOf(context, 'last-event-id') : undefined,
        context,
        (caller, id) => seals.openEvent(caller, session, id),
      );
}

export function ownerOfTask(
  taskId: Json | undefined,
  context: RequestContext,
  seals: Seals,
): Route | undefined {
  const session = sessionOf(context, seals);
  return issuerOf(taskId, context, (caller, id) => seals.openTask(caller, session, id));
}

function issuerOf(
  sealed: Json | undefined,
  { endpoint, access: { principal } }: RequestContext,
  open: (caller: Caller, sealed: string) => unknown,
): Route | undefined {
  if (typeof sealed !== 'string' || sealed.length > MAX_SEAL) return undefined;
  return endpoint.members.find(({ name }) => open({ principal, upstream: name }, sealed) !== undefined);
}

function sessionOf(context: RequestContext, seals: Seals) {
  const sealed = isStateless(context) ? undefined : headerOf(context, 'mcp-session-id');
  return sealed === undefined ? undefined : seals.openSession(context.access, sealed);
}
