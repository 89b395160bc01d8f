import type { AuditArguments } from '../core/audit-entry.ts';
import type { Capability } from '../core/capability.ts';
import type { Path } from '../core/problem.ts';
import type { Tokens } from '../identity/tokens.ts';
import type { Message } from '../mcp/message.ts';
import type { Policy } from '../policy/policy.ts';
import type { Credentials, Sender } from '../upstream/credentials/credentials.ts';
import type { Pins } from '../upstream/pinning/pins.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Limits, RouteOptions } from './options.ts';
import type { RequestContext } from './request/context.ts';
import type { Seals } from './seals/seals.ts';
import type { Hub } from './services.ts';

/** One upstream, and what the gate holds its messages to. */
export interface Route extends Pick<RouteOptions, 'roots'> {
  readonly name: string;
  readonly upstream: Pick<Upstream, 'identity' | 'transport' | 'rejected' | 'tellsCallersApart'> & {
    /** Some messages can be answered without a credential that others need. */
    credentialsFor(sender: Sender, message?: Message): Credentials;
  };
  /** Absent unless the upstream is in the lock file. */
  readonly pins: Pins | undefined;
  /** Set on the own route of an endpoint with members, which has no upstream. */
  readonly hub?: Hub;
  /** Set on a member of an endpoint, which shares its client with the others. */
  readonly sharedNames?: EndpointNames;
}

export interface EndpointAddress extends Pick<RouteOptions, 'refusals'> {
  readonly path: string;
  /** Its public URL, which RFC 9728 calls the resource identifier. */
  readonly resource: string;
  readonly audiences: readonly string[];
  /** What clients are told to ask for. The scopes that a capability steps up to are not advertised. */
  readonly scopes: readonly string[];
}

/** A capability in its upstream's own name. */
export interface Owned {
  readonly upstream: string;
  readonly capability: Capability;
}

/** Between the names that clients see and the upstreams' own. */
export interface EndpointNames {
  ownerOf(calledAs: Capability): Owned | undefined;
  /** `undefined` if the name that it would have belongs to another. */
  nameOf(upstream: string, capability: Capability): string | undefined;
}

/** A capability that the client knows by another name than its upstream does. */
export interface Renamed {
  readonly calledAs: Capability;
  readonly name: string;
  /** Where the message has the name. */
  readonly path: Path;
}

/** The upstream that answers a message, and the message as parsed in that upstream's own names. */
export type Resolution = Pick<RequestContext, 'route' | 'message' | 'renamed'>;

/** What a client dials. It is apart from the upstream that answers. */
export interface Endpoint extends EndpointAddress {
  readonly name: string;
  /** Where a message goes that names no member. On an upstream's own path, that is the upstream. */
  readonly route: Route;
  readonly members: readonly Route[];
  readonly names: EndpointNames;
  resolve(message: Message | undefined, context: RequestContext, seals: Seals): Resolution;
}

/** All that a reload or a control can change. It is replaced whole, so a request never sees half of a change. */
export interface Settings {
  readonly policy: Policy;
  /** By path. */
  readonly endpoints: ReadonlyMap<string, Endpoint>;
  /** By name. */
  readonly routes: ReadonlyMap<string, Route>;
  readonly origins: ReadonlySet<string>;
  readonly issuers: readonly string[];
  /** Where people ask for access. */
  readonly help?: string | undefined;
  readonly tokens: Pick<Tokens, 'verify' | 'personKey'>;
  readonly limits: Limits;
  readonly auditArguments: AuditArguments;
}

/** People and clients add a final slash. No other spelling of a path is taken. */
export const endpointAt = ({ endpoints }: Pick<Settings, 'endpoints'>, path: string) =>
  endpoints.get(path.endsWith('/') ? path.slice(0, -1) : path);

export const METADATA_PATH = '/.well-known/oauth-protected-resource';
