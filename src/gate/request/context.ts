import type { IncomingHttpHeaders } from 'node:http';
import { KINDS } from '../../core/capability.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { Token } from '../../identity/tokens.ts';
import { STATELESS_VERSION } from '../../mcp/eras.ts';
import type { Message, RequestId } from '../../mcp/message.ts';
import type { Intent } from '../../mcp/methods.ts';
import type { Access } from '../../policy/evaluate/access.ts';
import type { Caller, Session } from '../../supervision/supervision.ts';
import type { Sender } from '../../upstream/upstream.ts';
import type { Lease } from '../limits/lease.ts';
import type { Reply } from '../reply/reply.ts';
import type { Endpoint, Renamed, Route, Settings } from '../settings.ts';

export type Pacer = Pick<Lease, 'pace'>;

/** A request as a client made it, over HTTP or any other way. Nothing is known of its sender yet. */
export interface IncomingRequest {
  readonly verb: string;
  readonly headers: IncomingHttpHeaders;
  readonly reply: Reply;
  /** Set where an endpoint asks one of its members, for a client whose session it has checked. */
  readonly fanOut?: { readonly upstream: string; readonly session: Session | undefined };
  /** `check` is told the least size that the body is known to have, whenever that grows. */
  readBody(
    check: (size: number) => Refusal | undefined,
    pacer: Pacer,
  ): Buffer | Refusal | Promise<Buffer | Refusal>;
}

/** What is known of a request whose token is good. It is replaced whole as more is learnt. */
export interface RequestContext {
  /** Its `callId` in the audit trail. */
  readonly id: string;
  readonly incoming: IncomingRequest;
  readonly settings: Settings;
  readonly endpoint: Endpoint;
  readonly route: Route;
  readonly token: Token;
  readonly access: Access;
  readonly lease: Lease;
  /** Absent for GET and DELETE, and until the body has been read. */
  readonly message: Message | undefined;
  readonly renamed: Renamed | undefined;
  /** The message's id, which may be known even where the message is refused as unreadable. */
  readonly requestId: RequestId | undefined;
  readonly intent: Intent;
  readonly session: Session | undefined;
  /** Empty for a request that belongs to no run, such as a listing without a session. */
  readonly run: string;
}

/** A caller on an upstream, which is all that a permission check needs. */
export type CallerOnRoute = Pick<RequestContext, 'access' | 'route'>;

/** Whether the client has dialled an endpoint with members, and not an upstream's own path. */
export const isMerged = ({ endpoint }: Pick<RequestContext, 'endpoint'>) => endpoint.route.hub !== undefined;

/** Sessions and runs belong to what the client dials, whichever member answers. */
export const dialledBy = ({ access, endpoint }: RequestContext): Caller =>
  access.upstream === endpoint.name ? access : { principal: access.principal, upstream: endpoint.name };

export function headerOf({ incoming }: Pick<RequestContext, 'incoming'>, name: string): string | undefined {
  const value = incoming.headers[name];
  return typeof value === 'string' ? value : undefined;
}

export function isStateless(context: Pick<RequestContext, 'incoming'>): boolean {
  return headerOf(context, 'mcp-protocol-version') === STATELESS_VERSION;
}

/** A JSON-RPC request, as against a notification or an answer. */
export const expectsAnswer = (message: Message | undefined) =>
  message?.method !== undefined && message.id !== undefined;

export function argumentsOf({ message }: RequestContext): JsonObject {
  const args = message?.params.arguments;
  return isObject(args) ? args : {};
}

const MAX_CLIENT_NAME = 64;
const NAME_AT_INITIALIZE = ['clientInfo', 'name'];
const NAME_IN_META = ['_meta', 'io.modelcontextprotocol/clientInfo', 'name'];

/** What the client calls itself, in this request or when it opened its session. Nobody has verified it. */
export function clientNameOf({ message, session }: RequestContext): string | undefined {
  const name = valueAt(message?.params, message?.method === 'initialize' ? NAME_AT_INITIALIZE : NAME_IN_META);
  return (
    session?.clientName ??
    (typeof name === 'string' ? name.slice(0, MAX_CLIENT_NAME).toWellFormed() : undefined)
  );
}

/** The same request under other settings. `undefined` if a reload has removed or moved its upstream. */
export function under(settings: Settings, context: RequestContext, token: Token): RequestContext | undefined {
  const { name, upstream } = context.route;
  const endpoint = settings.endpoints.get(context.endpoint.path);
  const route =
    endpoint?.name === name ? endpoint.route : endpoint?.members.find((member) => member.name === name);
  if (endpoint?.name !== context.endpoint.name || route?.upstream.identity !== upstream.identity)
    return undefined;
  return {
    ...context,
    settings,
    endpoint,
    route,
    token,
    access: settings.policy.accessOf(token.identity, name),
  };
}

export function senderOf({ access, incoming, token }: RequestContext): Sender {
  const { authorization = '' } = incoming.headers;
  return { principal: access.principal, authorization, expiresAt: token.expiresAt };
}

/** One text per kind, which stays equal for as long as the caller is shown the same capabilities. */
export function viewsOf({ access, route }: CallerOnRoute): string[] {
  return KINDS.map((kind) =>
    access.kinds.includes(kind) ? `${access.viewOf(kind)} ${(route.hub ?? route.pins)?.version}` : '',
  );
}

/** A principal, through one client, on one upstream. */
export interface Agent {
  readonly principal: Actor;
  readonly upstream: string;
}

export function sameOwner(a: Agent, b: Agent): boolean {
  return (
    a.upstream === b.upstream &&
    a.principal.sub === b.principal.sub &&
    a.principal.issuer === b.principal.issuer
  );
}

export const sameAgent = (a: Agent, b: Agent) => sameOwner(a, b) && a.principal.client === b.principal.client;
