import type { Loaded } from '../../config/load.ts';
import { addressesOf, adminAudiences, audiencesOf } from '../../config/schema.ts';
import { tokenDigest } from '../../core/bearer.ts';
import type { Identity } from '../../core/principal.ts';
import { checkAudience } from '../../identity/access-token.ts';
import type { Token } from '../../identity/access-token.ts';
import { TokenFault, FAULTS } from '../../identity/faults.ts';
import type { Issuers } from '../../identity/issuers.ts';
import { ApiKeys } from '../../identity/keys/keys.ts';
import { explain } from '../../policy/evaluate/explain.ts';
import { FIXES } from './fixes.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Report, Section } from './report.ts';

/** Reports each step of the gate's own verification, and then the policy. With no `upstream`, any audience will do. */
export async function checkToken(
  bearer: string,
  issuers: Issuers,
  loaded: Loaded,
  upstream: string | undefined,
): Promise<Report> {
  const { config, policy } = loaded;
  const findings: Finding[] = [];
  const section = { subject: 'token', findings };
  const key = new ApiKeys()
    .set(config.keys)
    .verify(bearer, tokenDigest(bearer), Date.now(), config.issuers.length > 0);
  const token =
    key ??
    (await issuers.verify(bearer, {
      onPass: (check, seen) => findings.push(passed(check, seen)),
    }));
  if (token instanceof TokenFault) {
    findings.push(findingOf(token));
    return { sections: [section], principal: undefined };
  }

  const names = upstream === undefined ? Object.keys(config.upstreams) : [upstream];
  const { identity } = token;
  const { principal } = explain(policy, identity);
  if (identity.tokenId) findings.push(passed('token id', identity.tokenId));
  if (key) {
    findings.push(passed('key', identity.sub));
    // A key has no audience, so it is checked where it is meant to work.
    const admitted = names.filter((name) => policy.accessOf(identity, name).admitted);
    const meant = upstream === undefined ? (policy.keyOf(identity)?.upstreams ?? admitted) : [];
    return {
      sections: [
        section,
        ...(meant.length > 0 ? meant : names).map((name) => checkAccess(identity, name, loaded)),
      ],
      principal,
    };
  }

  const ofAdmin = upstream === undefined ? adminAudiences(config) : [];
  const foreign = checkAudience(token, [
    ...new Set([...names.flatMap((name) => audiencesOf(config, name)), ...ofAdmin]),
  ]);
  findings.push(foreign ? findingOf(foreign) : passed('audience', token.audiences));
  findings.push(...checkRuleClaims(identity, loaded));

  // Through an endpoint, it is usual to have nothing on some of the members.
  const dialled = addressesOf(config).filter(
    ({ members, audiences }) =>
      members.some((member) => names.includes(member)) && !checkAudience(token, audiences),
  );
  const isMeant = (member: string) =>
    names.includes(member) && (upstream !== undefined || policy.accessOf(identity, member).admitted);
  const reached = [...new Set(dialled.flatMap(({ name, members }) => [name, ...members.filter(isMeant)]))];
  const sections: Section[] = [section, ...reached.map((name) => checkAccess(identity, name, loaded))];
  if (!checkAudience(token, ofAdmin)) sections.push(checkAdmin(token, reached, loaded));
  return { sections, principal };
}

function findingOf({ code, seen, expected }: TokenFault): Finding {
  const { check, why } = FAULTS[code];
  return { ...failed(check, seen, expected, FIXES[code]), cause: why };
}

/** Warns of each claim that a rule reads and the token lacks. */
function* checkRuleClaims(identity: Identity, { config }: Loaded): Iterable<Finding> {
  const matches = config.rules.map(({ match }) => match).filter((match) => isFor(match.issuer, identity));
  const { email, domain, unverified, overage } = identity;
  if (!email && matches.some((match) => match.email)) {
    const fix = unverified.email
      ? "An unverified email gives no role. Set the issuer's claims.emailVerified, or trustEmail if it vouches for all."
      : "The rules that match an email give this token no role. Add the email to access tokens at the issuer, or set the issuer's claims.email.";
    yield warned('email', unverified.email && `${unverified.email}, unverified`, 'a verified email', fix);
  }
  if (!domain && matches.some((match) => match.domain)) {
    const fix = unverified.domain
      ? 'This domain gives no role while the token says that the email is not verified.'
      : "The rules that match a domain give this token no role, and a domain never comes from the email. Add hd to the token, or set the issuer's claims.domain.";
    yield warned('domain', unverified.domain, 'a domain that the issuer vouches for', fix);
  }
  for (const name of overage.filter((claim) => matches.some((match) => match.claim?.[claim]))) {
    const fix =
      'No rule grants by it, and every rule that denies by it applies. Send fewer groups, or use roles.';
    yield warned(`claim ${name}`, 'an overage marker', 'the values themselves', fix);
  }
}

const isFor = (issuers: readonly string[] | undefined, { issuer }: Identity) =>
  issuers?.includes(issuer) ?? true;

function checkAccess(identity: Identity, name: string, loaded: Loaded): Section {
  const access = loaded.policy.accessOf(identity, name);
  const { roles, scopes } = access.principal;
  const fix = loaded.policy.keyOf(identity)
    ? "Change the role or the upstreams in the key's entry."
    : 'Add a rule that matches the principal below, with a role that has a permission on this upstream.';
  const permission = access.admitted
    ? passed('permission', { roles })
    : (checkDenial(identity, loaded) ??
      failed('permission', { roles }, 'a role with a permission here', fix));
  const scopeFix =
    "Have the client ask for them. If they are issued under other names, set the issuer's scopePrefix, scopeAliases or claims.scopes.";
  const scope = access.checkScopes([])
    ? failed('scopes', scopes, access.tables.scopes, scopeFix)
    : passed('scopes', scopes);
  return {
    subject: `token at ${loaded.policy.grants.endpoints.has(name) ? 'endpoint' : 'upstream'} ${name}`,
    findings: [permission, scope],
  };
}

function checkDenial(identity: Identity, { policy, locate }: Loaded): Finding | undefined {
  const places = policy.resolve(identity).denying.map(({ path }) => locate(path));
  if (places.length === 0) return undefined;
  const seen = `denied by the rule at ${places.map(({ file, line }) => `${file}:${line}`).join(', ')}`;
  return failed(
    'permission',
    seen,
    'no deny rule that matches',
    'Remove or narrow it, if that is not meant.',
  );
}

function checkAdmin({ identity }: Token, upstreams: readonly string[], loaded: Loaded): Section {
  const { client } = identity;
  const clients = loaded.config.admin?.clients ?? [];
  const findings = [
    upstreams.length === 0
      ? passed('audience', 'of no upstream')
      : failed('audience', { upstreams }, 'of no upstream', "Ask for the admin API's audience alone."),
    client !== undefined && clients.includes(client)
      ? passed('client', client)
      : failed(
          'client',
          client,
          clients,
          'Sign in with a client in admin.clients. Never list one of an agent.',
        ),
    checkDenial(identity, loaded) ?? passed('permission', 'no deny rule matches'),
  ];
  return { subject: 'token at the admin API', findings };
}
