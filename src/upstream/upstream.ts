import { fetch } from 'undici';
import { SECOND } from '../core/clock.ts';
import { createPrincipal } from '../core/principal.ts';
import type { Actor, Principal } from '../core/principal.ts';
import { Refusal } from '../core/refusal.ts';
import { clientCredentials } from './credentials/client-credentials.ts';
import type {
  CallerCredentials,
  Credentials,
  HeaderList,
  Sender,
  ServiceCredential,
  UpstreamServices,
} from './credentials/credentials.ts';
import { IdentityHeader } from './credentials/identity-header.ts';
import type { Lister } from './listing.ts';
import type { ConnectionOptions } from './options.ts';
import { PerCaller } from './credentials/per-caller.ts';
import { TokenExchange } from './credentials/token-exchange.ts';
import { addCookie } from './transports/cookies.ts';
import { HttpTransport } from './transports/http.ts';
import type { Transport } from './transports/transport.ts';

export type { HeaderList, Sender, UpstreamServices };

/** One MCP server: the transport to it, and the credentials for it. */
export class Upstream {
  /** Equal for two upstreams that reach the same server, whatever else differs in their settings. */
  readonly identity: string;
  readonly #http: HttpTransport;
  readonly #service: ServiceCredential;
  /** Where there are these, no caller ever gets the service credential. */
  readonly #callers: CallerCredentials | undefined;
  readonly #onlyPerCaller: boolean;
  readonly #identityHeader: IdentityHeader | undefined;
  readonly name: string;
  readonly options: ConnectionOptions;
  readonly services: UpstreamServices;

  constructor(name: string, options: ConnectionOptions, services: UpstreamServices) {
    this.name = name;
    this.options = options;
    this.services = services;
    const { url, auth, identity } = options;
    this.identity = url;

    const fixed = Object.entries(auth.headers);
    const without = (header: string) => fixed.filter(([each]) => each.toLowerCase() !== header);
    const headersWith = (header: string, value: string) => [...without(header).flat(), header, value];
    const context = { ...services, upstream: name, headersWith };
    const headers = auth.bearer ? headersWith('authorization', `Bearer ${auth.bearer}`) : fixed.flat();
    this.#service = auth.clientCredentials
      ? clientCredentials(auth.clientCredentials, context)
      : { get: () => headers };
    this.#callers = auth.tokenExchange
      ? new TokenExchange(auth.tokenExchange, context)
      : auth.perCaller && new PerCaller(auth.perCaller, context);
    this.#onlyPerCaller =
      this.#callers !== undefined &&
      !auth.bearer &&
      !auth.clientCredentials &&
      without(this.#callers.header).length === fixed.length;
    this.#identityHeader = identity ? new IdentityHeader(url, services) : undefined;
    this.#http = new HttpTransport(name, options, services.log);
  }

  get transport(): Transport {
    return this.#http;
  }

  /** Whether the server learns who each caller is, from their own credential or from the identity header. */
  get tellsCallersApart(): boolean {
    return this.#callers !== undefined || this.#identityHeader !== undefined;
  }

  /** The headers that say who is asking. It never rejects. */
  credentialsFor(sender: Sender): Credentials {
    const found = this.#callers ? this.#callers.get(sender) : this.#service.get();
    return found instanceof Promise
      ? found.then((fetched) => this.#withIdentity(sender.principal, fetched))
      : this.#withIdentity(sender.principal, found);
  }

  /** The upstream answered 401 to the credentials that were made for `sender`. */
  rejected(sender: Sender): void {
    const { issuer, sub } = sender.principal;
    this.services.log.warn(
      { upstream: this.name, ...(this.#callers && { issuer, sub }) },
      "the upstream rejected the proxy's credentials",
    );
    if (this.#callers) this.#callers.rejected?.(sender);
    else this.#service.rejected?.();
  }

  /** For the gateway's own requests. Absent where there are only credentials per caller. */
  get lister(): Lister | undefined {
    if (this.#onlyPerCaller) return undefined;
    const gateway = { issuer: this.services.publicUrl, sub: 'gatehouse' };
    const send: Lister['fetch'] = async (url, init) => {
      const own = await this.#actingFor(gateway, this.#service.get());
      const headers = new Headers(init?.headers);
      for (let at = 0; at < own.length; at += 2) headers.set(own[at] ?? '', own[at + 1] ?? '');
      const options = {
        ...init,
        headers: [...headers],
        redirect: 'manual',
        dispatcher: this.#http.connections,
      };
      const response = await fetch(url, options as Parameters<typeof fetch>[1]);
      if (response.status === 401) this.#service.rejected?.();
      return response as Response;
    };
    return { url: this.options.url, fetch: send };
  }

  /** With the owner's credential if one is at hand, and else with the gateway's. Rejects if the session stays. */
  async endSession(owner: Actor, session: string, cookie?: string): Promise<void> {
    const owners = this.#callers?.onBehalfOf(owner);
    if (!owners && this.#onlyPerCaller) throw new Error("the gateway holds no credential of the run's owner");
    const own = await this.#actingFor(owner, owners ?? this.#service.get());
    const headers = [...own, 'mcp-session-id', session];
    if (cookie !== undefined) addCookie(headers, cookie);
    const { statusCode, body } = await this.#http.connections.request({
      origin: this.#http.origin,
      path: this.#http.path,
      method: 'DELETE',
      headers,
      signal: AbortSignal.timeout(10 * SECOND),
    });
    await body.dump();
    // 404: it has ended already. 405: this server lets no client end one.
    if (statusCode >= 300 && statusCode !== 404 && statusCode !== 405)
      throw new Error(`the upstream answered ${statusCode}`);
  }

  /** Resolves once the requests under way have ended. */
  async close(): Promise<void> {
    await Promise.all([this.#http.close(), this.#service.close?.(), this.#callers?.close?.()]);
  }

  #withIdentity(principal: Principal, found: HeaderList | Refusal): HeaderList | Refusal {
    return this.#identityHeader && !(found instanceof Refusal)
      ? this.#identityHeader.addTo(found, principal)
      : found;
  }

  /** No token stands behind a request of the gateway's own, so its identity header grants nothing. */
  async #actingFor(actor: Actor, credentials: Credentials): Promise<HeaderList> {
    const principal = createPrincipal({ ...actor, roles: [], permissions: [], scopes: [] });
    const headers = this.#withIdentity(principal, await credentials);
    if (headers instanceof Refusal) throw new Error(headers.particulars.detail);
    return headers;
  }
}
