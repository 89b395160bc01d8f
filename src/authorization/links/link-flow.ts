import { Allowance } from '../../core/allowance.ts';
import { MINUTE } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { ATTEMPT_LASTS } from '../../oauth/callback-limits.ts';
import { SealedCookie } from '../../oauth/cookies.ts';
import { fingerprint } from '../../supervision/keys.ts';
import { isStoreError } from '../../supervision/records.ts';
import { linkCallbackPath } from '../../upstream/linked/options.ts';
import type { ProviderClient, StartedAuthorization } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { SignInFailure } from '../failure.ts';
import type { PageRequest } from '../pages/pages.ts';
import type { SignInServices } from '../services.ts';
import { heldOf, serverOf } from './link-records.ts';
import type { Links } from './links.ts';
import { withSecret } from './providers.ts';

interface LinkAttempt extends StartedAuthorization {
  /** The id of the link that is to be made, which names the person. */
  readonly id: string;
  readonly server: string;
  readonly issuer: string;
  readonly client: ProviderClient;
  readonly endsAt: number;
}

const STEPS_PER_MINUTE = 30;
/** The provider chooses much of an attempt, and a browser with too many cookies is refused at every page. */
const MAX_COOKIE = 4500;
export const LINK_NOT_BEGUN = new SignInFailure(
  400,
  'this link took too long, or began in another browser. Nothing was linked.',
);
const TOO_OFTEN = new SignInFailure(429, 'you have tried to link too often; try again in a minute.');
const DECLINED = new SignInFailure(
  403,
  'you declined, so nothing was linked. Your other servers work as before.',
);
const UNAUDITED = new SignInFailure(503, 'the audit trail cannot be written, so nothing was linked.');

/** A person's way to the provider and back. The attempt is a cookie, so only they can finish it, in the same browser. */
export class LinkFlow {
  readonly #steps: Allowance;
  readonly #links: Links;
  readonly #services: SignInServices;

  constructor(links: Links, services: SignInServices) {
    this.#links = links;
    this.#services = services;
    this.#steps = new Allowance(STEPS_PER_MINUTE, MINUTE, services.monotonic);
  }

  /** Gives the provider's URL. */
  begin({ person, reply }: PageRequest, target: LinkTarget): Promise<string | SignInFailure> {
    const { records, providers } = this.#links;
    const { publicUrl, clock } = this.#services;
    const id = records.idOf(person, target.name);
    return this.#step(id, target, async () => {
      const [{ provider, client }, stored] = await Promise.all([
        providers.forLinking(target),
        records.read(id),
      ]);
      const earlier =
        stored?.value.issuer === provider.issuer
          ? [...stored.value.scopes, ...(stored.value.wanted ?? [])]
          : [];
      const scopes = target.scopes ?? [...new Set([...provider.scopes, ...earlier])];
      const [url, started] = await provider.start(client, publicUrl + linkCallbackPath(target.name), scopes);
      const attempt = {
        ...started,
        id,
        server: serverOf(target),
        issuer: provider.issuer,
        client,
        endsAt: clock() + ATTEMPT_LASTS,
      };
      if (!this.#cookie(target).write(reply.raw, attempt, MAX_COOKIE))
        throw new Error("the provider's client id and scopes are too long");
      return url;
    });
  }

  /** Gives nothing once the link is made. */
  async finish(
    { person, request, reply }: PageRequest,
    target: LinkTarget,
  ): Promise<SignInFailure | undefined> {
    const { publicUrl, clock } = this.#services;
    const query = new URL(request.url, publicUrl).searchParams;
    const [cookie, id] = [this.#cookie(target), this.#links.records.idOf(person, target.name)];
    const attempt = cookie.read(request.raw);
    if (attempt?.id !== id || attempt.state !== query.get('state') || attempt.server !== serverOf(target))
      return LINK_NOT_BEGUN;
    cookie.clear(reply.raw);
    if (query.get('error') === 'access_denied') return DECLINED;
    return this.#step(id, target, async () => {
      const { issuer, client } = attempt;
      const [provider, askedAt] = [await this.#links.providers.at(target, issuer), clock()];
      const tokens = await provider.finish(withSecret(client, target), attempt, query);
      const made = { ...heldOf(tokens, askedAt), issuer, client, scopes: tokens.scopes ?? attempt.scopes };
      return (await this.#links.add(person, target, made)) ? undefined : UNAUDITED;
    });
  }

  async #step<Result>(
    id: string,
    { name }: LinkTarget,
    run: () => Promise<Result>,
  ): Promise<Result | SignInFailure> {
    if (!this.#steps.take(id)) return TOO_OFTEN;
    try {
      return await run();
    } catch (fault) {
      if (isStoreError(fault)) throw fault;
      const error = describeError(fault);
      this.#services.meter.link(name, 'link_failed');
      this.#services.log.warn({ upstream: name, error }, 'an account could not be linked');
      return new SignInFailure(502, `your account at ${name} could not be linked: ${error}.`);
    }
  }

  #cookie({ name }: LinkTarget): SealedCookie<LinkAttempt> {
    return new SealedCookie('login', `link-${fingerprint(name).slice(0, 8)}`, 'lax', this.#services);
  }
}
