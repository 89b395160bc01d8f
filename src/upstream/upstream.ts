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
import { LinkedAccounts } from './linked/linked-accounts.ts';
import type { LinkTarget } from './linked/target.ts';
import type { Lister } from './listing.ts';
import { headerMasking } from './credentials/masking.ts';
import { configuredSecrets } from './options.ts';
import type { ServerOptions } from './options.ts';
import { PerCaller } from './credentials/per-caller.ts';
import { TokenExchange } from './credentials/token-exchange.ts';
import { ask, ENDING } from './transports/ask.ts';
import { identityOf, linkTo } from './transports/server-link.ts';
import type { ServerLink } from './transports/server-link.ts';
import type { SendContext, Transport } from './transports/transport.ts';

export type { HeaderList, Sender, UpstreamServices };

/** For one message of an answer to the gateway's own request. */
const MAX_OWN_SIZE = 128 * 2 ** 20;

/** One MCP server: the transport to it, and the credentials for it. */
export class Upstream {
  /** Equal for two upstreams that reach the same server, whatever else differs in their settings. */
  readonly identity: string;
  readonly transport: Transport;
  /** Set where each person links an account of their own. */
  readonly linkTarget: LinkTarget | undefined;
  readonly #link: ServerLink;
  readonly #service: ServiceCredential;
  /** Where there are these, no caller ever gets the service credential. */
  readonly #callers: CallerCredentials | undefined;
  readonly #onlyPerCaller: boolean;
  readonly #identityHeader: IdentityHeader | undefined;
  readonly #masked: (headers: HeaderList) => HeaderList;
  readonly name: string;
  readonly options: ServerOptions;
  readonly services: UpstreamServices;

  constructor(name: string, options: ServerOptions, services: UpstreamServices) {
    this.name = name;
    this.options = options;
    this.services = services;
    const { auth, identity } = options;
    this.identity = identityOf(options);

    const { masker } = services;
    for (const { spellings } of configuredSecrets(options))
      for (const value of spellings) masker?.addConfigured(value);
    this.#masked = masker ? headerMasking(masker, [auth.perCaller?.header ?? '']) : (headers) => headers;

    const fixed = Object.entries(auth.headers);
    const without = (header: string) => fixed.filter(([each]) => each.toLowerCase() !== header);
    const headersWith = (header: string, value: string) =>
      this.#masked([...without(header).flat(), header, value]);
    const context = { ...services, upstream: name, headersWith };
    const headers = auth.bearer ? headersWith('authorization', `Bearer ${auth.bearer}`) : fixed.flat();
    this.#service = auth.clientCredentials
      ? clientCredentials(auth.clientCredentials, context)
      : { get: () => headers };
    const { url = '', tls } = options;
    this.linkTarget = auth.link && { ...auth.link, name, url, tls };
    const linked = this.linkTarget && new LinkedAccounts(this.linkTarget, context);
    this.#callers = auth.tokenExchange
      ? new TokenExchange(auth.tokenExchange, context)
      : auth.perCaller
        ? new PerCaller(auth.perCaller, context)
        : linked;
    this.#onlyPerCaller =
      this.#callers !== undefined &&
      !auth.bearer &&
      !auth.clientCredentials &&
      without(this.#callers.header).length === fixed.length;
    this.#identityHeader = identity ? new IdentityHeader(this.identity, services) : undefined;
    this.#link = linkTo(name, options, services);
    this.transport = linked?.watch(this.#link.transport) ?? this.#link.transport;
  }

  /** Whether the server learns who each caller is, from their own process, credential or identity header. */
  get tellsCallersApart(): boolean {
    return this.#link.personal || this.#callers !== undefined || this.#identityHeader !== undefined;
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
    return this.#link.lister(
      () => this.#actingFor(gateway, this.#service.get()),
      () => this.#service.rejected?.(),
    );
  }

  /** With the owner's credential if one is at hand, and else with the gateway's. Rejects if the session stays. */
  async endSession(owner: Actor, session: string, cookie?: string): Promise<void> {
    const owners = this.#callers?.onBehalfOf(owner);
    if (!owners && this.#onlyPerCaller) throw new Error("the gateway holds no credential of the run's owner");
    const own = await this.#actingFor(owner, owners ?? this.#service.get());
    const answer = await ask(this.transport, ENDING, { ...own, session, cookie });
    if (answer instanceof Refusal) throw new Error(answer.message);
    const { status } = answer.head;
    // 404: it has ended already. 405: this server lets no client end one.
    if (status >= 300 && status !== 404 && status !== 405) throw new Error(`the upstream answered ${status}`);
  }

  /** Resolves once the requests under way have ended. */
  async close(): Promise<void> {
    await Promise.all([this.transport.close(), this.#service.close?.(), this.#callers?.close?.()]);
  }

  #withIdentity(principal: Principal, found: HeaderList | Refusal): HeaderList | Refusal {
    if (found instanceof Refusal) return found;
    return this.#masked(this.#identityHeader?.addTo(found, principal) ?? found);
  }

  /** No token stands behind a request of the gateway's own, so its identity header grants nothing. */
  async #actingFor(actor: Actor, credentials: Credentials): Promise<SendContext> {
    const principal = createPrincipal({ ...actor, roles: [], permissions: [], scopes: [] });
    const headers = this.#withIdentity(principal, await credentials);
    if (headers instanceof Refusal) throw new Error(headers.particulars.detail);
    const sender = { principal, authorization: '', expiresAt: Infinity };
    return {
      sender,
      headers,
      session: undefined,
      lastEventId: undefined,
      maxSize: MAX_OWN_SIZE,
      background: true,
    };
  }
}
