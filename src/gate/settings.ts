import type { AuditArguments } from '../core/audit-entry.ts';
import type { Tokens } from '../identity/tokens.ts';
import type { Message } from '../mcp/message.ts';
import type { Policy } from '../policy/policy.ts';
import type { Pins } from '../upstream/pinning/pins.ts';
import type { Upstream } from '../upstream/upstream.ts';
import type { Limits, RouteOptions } from './options.ts';

/** One upstream, and what the gate holds its messages to. */
export interface Route extends Pick<RouteOptions, 'roots'> {
  readonly name: string;
  readonly upstream: Pick<
    Upstream,
    'identity' | 'transport' | 'credentialsFor' | 'rejected' | 'tellsCallersApart'
  >;
  /** Absent unless the upstream is in the lock file. */
  readonly pins: Pins | undefined;
}

/** What a client dials. It is apart from the upstream that answers. */
export interface Endpoint extends Pick<RouteOptions, 'refusals'> {
  readonly name: string;
  readonly path: string;
  /** Its public URL, which RFC 9728 calls the resource identifier. */
  readonly resource: string;
  readonly audiences: readonly string[];
  /** What every request needs. The scopes that a capability steps up to are not advertised. */
  readonly scopes: readonly string[];
  readonly members: readonly Route[];
  /** The upstream that answers a message, and the message in that upstream's own names. */
  resolve(message: Message | undefined): { readonly route: Route; readonly message: Message | undefined };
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
  readonly tokens: Pick<Tokens, 'verify' | 'personKey'>;
  readonly limits: Limits;
  readonly auditArguments: AuditArguments;
}

export const METADATA_PATH = '/.well-known/oauth-protected-resource';
