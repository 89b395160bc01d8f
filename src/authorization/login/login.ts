import type { ServerResponse } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Allowance } from '../../core/allowance.ts';
import { MINUTE } from '../../core/clock.ts';
import type { Json } from '../../core/json.ts';
import { actorOf, principalKey } from '../../core/principal.ts';
import type { Identity } from '../../core/principal.ts';
import { CALLBACK_REFUSALS, CallbackLimits } from '../../oauth/callback-limits.ts';
import { SignInFailure } from '../failure.ts';
import type { SignInServices } from '../services.ts';
import { LoginAttempts } from './attempts.ts';
import { personFrom } from './person.ts';
import type { LoginClaims } from './person.ts';
import { LoginProvider } from './provider.ts';
import type { ProviderLogin } from './provider.ts';
import { LoginSessions } from './sessions.ts';

export interface CompletedLogin extends ProviderLogin {
  readonly person: Identity;
}

/** Takes over when the browser is back from the provider. It gives the URL to go on to, or the failure to show. */
type OnReturn<Data> = (
  outcome: CompletedLogin | SignInFailure,
  data: Data,
  reply: FastifyReply,
) => Promise<string | SignInFailure>;

/** Gives the provider's URL to send the browser to. `data` travels in a cookie. */
export type BeginLogin<Data> = (response: ServerResponse, data: Data) => Promise<string | SignInFailure>;

/** At a provider where anyone can have an account, this bounds what one of them adds to the store and the trail. */
const LOGINS_PER_MINUTE = 60;
const NOT_BEGUN = new SignInFailure(400, CALLBACK_REFUSALS.notBegun);
const REFUSED = {
  replayed: new SignInFailure(400, CALLBACK_REFUSALS.replayed),
  busy: new SignInFailure(429, CALLBACK_REFUSALS.busy),
};
const TOO_LARGE = new SignInFailure(414, "your client's request is too long to keep while you log in.");
const TOO_OFTEN = new SignInFailure(429, 'you have logged in too often; try again in a minute.');

/** One OpenID client with one redirect URI, for `/connect`, consent and the console. */
export class Login {
  readonly issuer: string;
  readonly provider: LoginProvider;
  readonly sessions: LoginSessions;
  /** Logs in for the gateway's own pages, and returns to the path that it is given. */
  readonly beginForPage: BeginLogin<string>;
  readonly #purposes = new Map<string, OnReturn<never>>();
  readonly #attempts: LoginAttempts;
  readonly #callbacks: CallbackLimits;
  readonly #logins: Allowance;
  readonly #services: SignInServices;

  constructor(services: SignInServices) {
    this.#services = services;
    this.issuer = services.loginAt.issuer;
    this.provider = new LoginProvider(services, services.monotonic);
    this.sessions = new LoginSessions(services);
    this.#attempts = new LoginAttempts(services);
    this.#callbacks = new CallbackLimits(services.monotonic);
    this.#logins = new Allowance(LOGINS_PER_MINUTE, MINUTE, services.monotonic);
    this.beginForPage = this.addPurpose<string>('page', async (outcome, path, reply) => {
      if (outcome instanceof SignInFailure) return outcome;
      await this.sessions.begin(reply.raw, outcome.person, outcome.claims);
      return services.publicUrl + path;
    });
  }

  /** Adds a reason to log in. Every replica must add it under the same name. */
  addPurpose<Data>(name: string, onReturn: OnReturn<Data>): BeginLogin<Data> {
    this.#purposes.set(name, onReturn);
    return async (response, data) => {
      const started = await this.provider.start();
      if (started instanceof SignInFailure) return started;
      return this.#attempts.add(response, started.checks, { name, data: data as Json })
        ? started.url
        : TOO_LARGE;
    };
  }

  /** Who these claims are, under the config in force. */
  personFrom(claims: LoginClaims): Identity | SignInFailure {
    const { settings, login } = this.#services;
    return personFrom(claims, settings().issuers, login.requiredClaims);
  }

  /** Who is logged in to the gateway's pages in this browser. */
  async personOf(request: FastifyRequest): Promise<Identity | undefined> {
    const claims = await this.sessions.claimsOf(request.raw);
    const person = claims && this.personFrom(claims);
    return person instanceof SignInFailure ? undefined : person;
  }

  /** The provider's redirect. One that is not for an attempt of this browser asks the provider nothing. */
  async callback(request: FastifyRequest, reply: FastifyReply): Promise<string | SignInFailure> {
    const { search, searchParams } = new URL(request.url, this.#services.publicUrl);
    const state = searchParams.get('state') ?? '';
    const attempt = this.#attempts.take(request.raw, reply.raw, state);
    const onReturn = attempt && this.#purposes.get(attempt.purpose.name);
    if (!attempt || !onReturn) return NOT_BEGUN;
    const fetched = await this.#callbacks.run(
      state,
      request.ip,
      () => this.provider.finish(search, attempt.checks),
      (each) => each instanceof SignInFailure,
    );
    const login = typeof fetched === 'string' ? REFUSED[fetched] : fetched;
    const outcome = login instanceof SignInFailure ? login : await this.#accept(login, attempt.purpose.name);
    this.#services.meter.signIn(outcome instanceof SignInFailure ? 'login_failed' : 'login');
    return onReturn(outcome, attempt.purpose.data as never, reply);
  }

  /** Only a login that the provider has confirmed is recorded, so that strangers cannot fill the trail. */
  async #accept(login: ProviderLogin, target: string): Promise<CompletedLogin | SignInFailure> {
    const person = this.personFrom(login.claims);
    const account = { issuer: login.claims.issuer, sub: login.claims.idToken.sub as string };
    if (!this.#logins.take(principalKey(account))) return TOO_OFTEN;
    const entry =
      person instanceof SignInFailure
        ? { ...account, action: 'login.failed', detail: person.message }
        : { ...actorOf(person), action: 'login' };
    await this.#services.audit.append({ event: 'sign-in', ...entry, target });
    return person instanceof SignInFailure ? person : { ...login, person };
  }
}
