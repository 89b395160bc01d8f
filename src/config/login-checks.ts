import { issuerOfClient, TOKEN_CLAIMS } from '../authorization/options.ts';
import { trustedUrl } from '../core/options.ts';
import type { Path, Problem } from '../core/problem.ts';
import type { IssuerOptions } from '../identity/options.ts';
import type { MatchOptions } from '../policy/options.ts';
import { addressesOf } from './schema.ts';
import type { Config } from './schema.ts';

const RESERVED = /^\/((connect|oauth)(\/|$)|$)/i;

const ADD_LOGIN = 'Add login, with an OpenID client of your identity provider.';

export const consoleUsesLogin = ({ admin, login }: Config) =>
  Boolean(login && admin?.clients.includes(login.clientId) && !admin.signIn);

export function* checkLogin(config: Config): Iterable<Problem> {
  const { login, issuers } = config;
  if (config.authorizationServer && !login) {
    yield { path: ['authorizationServer'], message: 'people have nowhere to log in', fix: ADD_LOGIN };
  }
  for (const [name, { auth }] of Object.entries(config.upstreams)) {
    const path = ['upstreams', name, 'auth', 'link'];
    if (auth.link && !login) yield { path, message: 'people have nowhere to log in', fix: ADD_LOGIN };
  }
  if (!login) return;
  // RFC 9700 section 2.6: the provider's code, and any token of the gateway's own, would travel in the clear.
  if (!trustedUrl.safeParse(config.publicUrl).success)
    yield { path: ['publicUrl'], message: 'with login it must be https, unless it is on loopback' };
  for (const { name, isEndpoint, path, audiences } of addressesOf(config)) {
    const at = [isEndpoint ? 'endpoints' : 'upstreams', name];
    if (RESERVED.test(path))
      yield {
        path: [...at, 'path'],
        message: 'login has /, /connect and /oauth',
        fix: 'Choose another path.',
      };
    if (audiences.includes(login.clientId) && consoleUsesLogin(config)) {
      const fix = 'Register another client for login.';
      yield {
        path: [...at, 'audiences'],
        message: "the console logs in as this client, so it must be no server's audience",
        fix,
      };
    }
  }
  for (const [name, { scopes }] of Object.entries(config.authorizationServer ? config.upstreams : {})) {
    for (const scope of scopes.filter((each) => each === 'openid' || each === 'offline_access'))
      yield {
        path: ['upstreams', name, 'scopes'],
        message: `the gateway's own tokens never have the scope ${scope}`,
        fix: 'Remove it.',
      };
  }
  const issuer = issuerOfClient(login, issuers);
  if (issuers.length === 0)
    yield { path: ['login'], message: 'there is no provider to log in at', fix: 'List yours under issuers.' };
  if (!issuer) return;
  for (const name of login.requiredClaims.filter((each) => TOKEN_CLAIMS.has(each)))
    yield { path: ['login', 'requiredClaims'], message: `${name} describes a token, and no login has it` };

  const reported = new Set<string>(login.requiredClaims);
  for (const { match, path } of narrowingMatches(config)) {
    const linked = issuers
      .filter(({ samePeopleAs }) => samePeopleAs === issuer.issuer)
      .map((each) => each.issuer);
    if (match.issuer?.every((name) => ![issuer.issuer, issuer.samePeopleAs, ...linked].includes(name)))
      continue;
    for (const names of claimsReadBy(match, issuer)) {
      const [name = ''] = names;
      if (TOKEN_CLAIMS.has(name) || names.some((each) => reported.has(each))) continue;
      reported.add(name);
      const message = `a login that lacks the claim ${name} would escape what this narrows`;
      yield { path: [...path, 'match'], message, fix: `Add ${name} to login.requiredClaims.`, warning: true };
    }
  }
}

/** The matches of deny rules and guards, and of the rules that give a role by which a guard matches. */
function* narrowingMatches({ rules, guards }: Config): Iterable<{ match: MatchOptions; path: Path }> {
  const guarded = new Set(guards.flatMap(({ match }) => match?.role ?? []));
  for (const [index, { match, deny, role }] of rules.entries())
    if (deny || role?.some((name) => guarded.has(name))) yield { match, path: ['rules', index] };
  for (const [index, { match }] of guards.entries()) if (match) yield { match, path: ['guards', index] };
}

/** For each thing that a match reads, the claims that can hold it. */
function claimsReadBy({ claim = {}, email, domain }: MatchOptions, { claims }: IssuerOptions): string[][] {
  return [
    ...Object.keys(claim).map((name) => [name]),
    ...(email ? [claims.email ?? ['email']] : []),
    ...(domain ? [claims.domain ?? ['hd']] : []),
  ];
}
