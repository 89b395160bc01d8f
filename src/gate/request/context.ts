import type { IncomingMessage } from 'node:http';
import { KINDS } from '../../core/capability.ts';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Actor } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { Token } from '../../identity/tokens.ts';
import { STATELESS_VERSION } from '../../mcp/eras.ts';
import type { Message } from '../../mcp/message.ts';
import type { Intent } from '../../mcp/methods.ts';
import type { Access } from '../../policy/evaluate/access.ts';
import type { Session } from '../../supervision/supervision.ts';
import type { Sender } from '../../upstream/upstream.ts';
import type { Reply } from '../reply/reply.ts';
import type { Route, Settings } from '../settings.ts';
import type { Lease } from '../limits/caller-limits.ts';

/** A request on an upstream's path. Nothing is known of its sender yet. */
export interface IncomingRequest {
  readonly request: IncomingMessage;
  readonly reply: Reply;
  readonly route: Route;
  readonly settings: Settings;
}

/** A request whose token is good and whose message has been read. */
export interface RequestContext extends IncomingRequest {
  /** Its `callId` in the audit trail. */
  readonly id: string;
  readonly token: Token;
  readonly access: Access;
  readonly share: Lease;
  /** Absent for GET and DELETE. */
  readonly message: Message | undefined;
  readonly intent: Intent;
  readonly session: Session | undefined;
  /** Empty for a request that belongs to no run, such as a listing without a session. */
  readonly run: string;
}

/** A caller on a route, which is all that a permission check needs. */
export type Viewer = Pick<RequestContext, 'access' | 'route'>;

export function headerOf({ request }: IncomingRequest, name: string): string | undefined {
  const value = request.headers[name];
  return typeof value === 'string' ? value : undefined;
}

export function isStateless(arrival: IncomingRequest): boolean {
  return headerOf(arrival, 'mcp-protocol-version') === STATELESS_VERSION;
}

export function argumentsOf({ message }: Pick<RequestContext, 'message'>): JsonObject {
  const args = message?.params.arguments;
  return isObject(args) ? args : {};
}

/** The same route and caller under other settings. `undefined` if a reload has removed or moved the upstream. */
export function under(settings: Settings, { path, name, upstream }: Route, token: Token): Viewer | undefined {
  const route = settings.routes.get(path);
  if (route?.name !== name || route.upstream.options.url !== upstream.options.url) return undefined;
  return { route, access: settings.policy.accessOf(token.identity, name) };
}

/** The visit itself, for as long as nothing has changed. */
export function viewerNow(settings: Settings, visit: RequestContext): Viewer | undefined {
  return settings === visit.settings ? visit : under(settings, visit.route, visit.token);
}

export function verifyAgain(
  { tokens, routes }: Settings,
  { request, route }: IncomingRequest,
): Promise<Token | Refusal> {
  return tokens.verify(request.headers.authorization, (routes.get(route.path) ?? route).audiences);
}

export function senderOf({ access, request, token }: RequestContext): Sender {
  return {
    principal: access.principal,
    authorization: request.headers.authorization ?? '',
    expiresAt: token.expiresAt,
  };
}

/** One text per kind, which stays equal for as long as the caller is shown the same capabilities. */
export function viewsOf({ access, route }: Viewer): string[] {
  return KINDS.map((kind) =>
    access.kinds.includes(kind) ? `${access.viewOf(kind)} ${route.pins?.version}` : '',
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
