import { DAY, MINUTE, SECOND } from '../../core/clock.ts';
import { fingerprint } from '../../supervision/keys.ts';
import { absent, put, read } from '../../supervision/records.ts';
import { linkCallbackPath, linkPath } from '../../upstream/linked/options.ts';
import type { ProviderClient, UpstreamProvider } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { SealedRecords } from '../sealed-records.ts';
import type { SignInServices } from '../services.ts';
import { serverOf } from './link-records.ts';

const METADATA_LASTS = 10 * MINUTE;
/** A provider may forget a client without a word, so new links get a new one. Each link keeps its own. */
const REGISTRATION_LASTS = DAY;

export const loadProtocol = () => import('../../upstream/linked/provider.ts');
export const documentPath = (upstream: string) => `${linkPath(upstream)}/client.json`;

/** Each upstream's provider, and the gateway's client there. */
export class Providers {
  readonly #found = new WeakMap<LinkTarget, { at: number; provider: Promise<UpstreamProvider> }>();
  readonly #registrations: SealedRecords<ProviderClient>;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.#registrations = new SealedRecords('links/clients/', services);
  }

  /** The provider that a link was made at. It rejects if the upstream now names another. */
  async at(target: LinkTarget, issuer: string): Promise<UpstreamProvider> {
    const provider = await this.#discover(target, METADATA_LASTS);
    if (provider.issuer === issuer) return provider;
    this.#found.delete(target);
    throw await anotherIssuer(provider);
  }

  /** For a new link. The first issuer that an upstream names is the only one, until `auth.link.issuer` says otherwise. */
  async forLinking(target: LinkTarget): Promise<{ provider: UpstreamProvider; client: ProviderClient }> {
    const { store } = this.#services;
    const provider = await this.#discover(target, 0);
    const key = `links/issuers/${fingerprint(target.name)}${serverOf(target)}`;
    await store.transact([...(target.issuer ? [] : [absent(key)]), put(key, provider.issuer)]);
    if ((await read<string>(store, key))?.value !== provider.issuer) throw await anotherIssuer(provider);
    return { provider, client: await this.#clientAt(provider, target) };
  }

  async #clientAt(provider: UpstreamProvider, target: LinkTarget): Promise<ProviderClient> {
    const { store, publicUrl, clock } = this.#services;
    const way = provider.registrationFor(publicUrl);
    if (target.clientId) return { client_id: target.clientId };
    if (way === 'document') return { client_id: publicUrl + documentPath(target.name) };
    if (!way)
      throw new (await loadProtocol()).ProviderError(
        "the provider takes only an app of the operator's own, in auth.link.clientId",
      );
    const redirectUri = publicUrl + linkCallbackPath(target.name);
    const id = fingerprint(provider.issuer, redirectUri);
    const known = await this.#registrations.read(id);
    if (known) return known.value;
    const client = await provider.register(redirectUri);
    const secretEndsAt = (client.client_secret_expires_at || Infinity) * SECOND;
    await store.transact([
      this.#registrations.put(id, client, Math.min(clock() + REGISTRATION_LASTS, secretEndsAt)),
    ]);
    return client;
  }

  #discover(target: LinkTarget, maxAge: number): Promise<UpstreamProvider> {
    const at = this.#services.monotonic();
    const known = this.#found.get(target);
    if (known && at - known.at < maxAge) return known.provider;
    const provider = loadProtocol().then(({ UpstreamProvider }) => UpstreamProvider.discover(target));
    this.#found.set(target, { at, provider });
    provider.catch(() => this.#found.delete(target));
    return provider;
  }
}

/** A configured secret is never stored, so a new one in the config serves the links that exist. */
export const withSecret = (client: ProviderClient, { clientId, clientSecret }: LinkTarget): ProviderClient =>
  client.client_id === clientId ? { ...client, client_secret: clientSecret } : client;

async function anotherIssuer({ issuer }: UpstreamProvider): Promise<Error> {
  const { ProviderError } = await loadProtocol();
  const message = `the server names another issuer than it did at linking: ${issuer.slice(0, 200)}. If that is right, its operator sets auth.link.issuer`;
  return new ProviderError(message);
}
