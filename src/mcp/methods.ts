import { resolveTemplate } from '../core/capability.ts';
import type { Capability, Kind } from '../core/capability.ts';
import { isObject, valueAt } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { Refusal } from '../core/refusal.ts';
import type { Message } from './message.ts';
import { capabilityOf, LISTS, SKILLS } from './vocabulary.ts';

export interface Method {
  readonly notification?: true;
  /** It runs a capability, so it takes the whole path: conditions, approval, budget, audit. */
  readonly call?: true;
  /** The capabilities that a caller must be allowed to use. An `undefined` among them means that the params are malformed. */
  readonly names?: (params: JsonObject) => readonly (Capability | undefined)[];
  /** The param that the `Mcp-Name` header mirrors. */
  readonly routedBy?: 'name' | 'uri' | 'taskId';
  /** It drives work on, so a pause or a stop refuses it as it does a call. */
  readonly drives?: true;
  /** Its answer is a stream that stays open. */
  readonly listens?: true;
  /** It calls off the request that `params.requestId` names. */
  readonly cancels?: true;
  /** The stateless revision has no such method. */
  readonly removed?: true;
}

const named = (kind: Kind, name: Json | undefined) => (typeof name === 'string' ? { kind, name } : undefined);

const call = (kind: Kind, routedBy: 'name' | 'uri'): Method => ({
  call: true,
  routedBy,
  names: (params) => [named(kind, params[routedBy])],
});

function completed({ ref }: JsonObject): [Capability | undefined] {
  if (!isObject(ref) || ('name' in ref && 'uri' in ref)) return [undefined];
  if (ref.type === 'ref/prompt') return [named('prompt', ref.name)];
  const resource = ref.type === 'ref/resource' ? named('resource', ref.uri) : undefined;
  return [resource && resolveTemplate(resource)];
}

function subscribed(params: JsonObject): (Capability | undefined)[] {
  const uris = valueAt(params, ['notifications', 'resourceSubscriptions']) ?? [];
  return Array.isArray(uris) ? uris.map((uri) => named('resource', uri)) : [undefined];
}

const MAX_SUBSCRIPTIONS = 1000;

function subscriptionsIn({ notifications }: JsonObject): number {
  const lists = isObject(notifications) ? [notifications.resourceSubscriptions, notifications.taskIds] : [];
  return lists.reduce<number>((sum, list) => sum + (Array.isArray(list) ? list.length : 0), 0);
}

/** Everything that a client may send. A method that is not here is refused. */
const METHODS = new Map<string, Method>([
  ['tools/call', call('tool', 'name')],
  ['prompts/get', call('prompt', 'name')],
  ['resources/read', call('resource', 'uri')],
  ...LISTS.map(({ method }) => [method, {}] as const),
  ['skills/get', { names: ({ uri }) => [capabilityOf(SKILLS, { uri })] }],
  ['resources/directory/read', { names: (params) => [named('resource', params.uri)] }],
  ['completion/complete', { names: completed }],
  ['resources/subscribe', { names: (params) => [named('resource', params.uri)], removed: true }],
  ['subscriptions/listen', { names: subscribed, listens: true }],
  ['tasks/get', { routedBy: 'taskId' }],
  ['tasks/result', { routedBy: 'taskId' }],
  ['tasks/update', { routedBy: 'taskId', drives: true }],
  ['tasks/cancel', { routedBy: 'taskId' }],
  ['initialize', { removed: true }],
  ['server/discover', {}],
  ['ping', { removed: true }],
  ['logging/setLevel', { removed: true }],
  ['resources/unsubscribe', { removed: true }],
  ['notifications/initialized', { notification: true }],
  ['notifications/cancelled', { notification: true, cancels: true }],
  ['notifications/progress', { notification: true }],
  ['notifications/roots/list_changed', { notification: true }],
  ['notifications/tasks/status', { notification: true }],
]);

/** What a message asks for. */
export interface Intent {
  readonly method: Method;
  readonly capabilities: readonly Capability[];
}

/** Of an answer to a server's request, and of a message that has not been read. */
export const NO_INTENT: Intent = { method: {}, capabilities: [] };

/** The two requests without a body, which the revisions with sessions have. */
export const BODILESS: Readonly<Record<string, Intent>> = {
  GET: { method: { listens: true }, capabilities: [] },
  DELETE: { method: {}, capabilities: [] },
};

export const methodOf = (name: string | undefined) => (name === undefined ? undefined : METHODS.get(name));

export function intentOf(message: Message, stateless: boolean): Intent | Refusal {
  const { method: name, id, params, unreadArguments } = message;
  if (name === undefined) return NO_INTENT;
  const method = METHODS.get(name);
  if (!method || (stateless && method.removed))
    return new Refusal('method_not_found', 'this method is not available.');
  if (Boolean(method.notification) !== (id === undefined)) {
    return new Refusal('invalid_request', `${name} ${method.notification ? 'takes no' : 'needs an'} id.`);
  }
  if (method.listens && subscriptionsIn(params) > MAX_SUBSCRIPTIONS) {
    return new Refusal(
      'invalid_params',
      `one stream may follow at most ${MAX_SUBSCRIPTIONS} resources and tasks.`,
    );
  }
  const capabilities = method.names?.(params) ?? [];
  if (!capabilities.every((each) => each !== undefined)) {
    return new Refusal('invalid_params', `${name} does not say clearly what it is for.`);
  }
  const args = params.arguments ?? {};
  if (
    method.call &&
    (!isObject(args) || (method.routedBy === 'uri' && (unreadArguments || Object.keys(args).length > 0)))
  ) {
    return new Refusal('invalid_params', 'arguments must be an object, and a resource takes none.');
  }
  return { method, capabilities };
}
