import { randomUUID } from 'node:crypto';
import type { Config } from '../../config/schema.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { describeError } from '../../core/log.ts';
import { discover } from '../../oauth/discovery.ts';
import { TokenFault } from '../../identity/faults.ts';
import type { Issuer, Issuers } from '../../identity/issuers.ts';
import { ALGORITHMS } from '../../identity/jwt/jwt.ts';
import { advertisedScopes } from '../../identity/options.ts';
import { FIXES } from './fixes.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

export async function checkIssuers(issuers: Issuers, config: Config): Promise<Section[]> {
  const checks = [...issuers.byUrl].map(async ([url, issuer]) => {
    const findings = await Promise.all([
      checkMetadata(issuer, config),
      checkKeys(issuer),
      checkIntrospection(issuer),
    ]);
    return { subject: `issuer ${url}`, findings: findings.flat() };
  });
  return [...(await Promise.all(checks)), ...checkPeople(config)];
}

/** What an MCP client needs in order to sign its user in. */
async function checkMetadata({ options, connection }: Issuer, config: Config): Promise<Finding[]> {
  try {
    const { url, metadata } = await discover(connection, options.issuer);
    // An issuer for workloads, such as Kubernetes, signs nobody in.
    // Nor do clients go to any issuer where the gateway signs them in.
    if (config.authorizationServer || !listOf(metadata.response_types_supported ?? ['code']).includes('code'))
      return [passed('discovery', url)];
    const scopes =
      options === config.issuers[0] && metadata.authorization_endpoint ? checkScopes(metadata, config) : [];
    return [passed('discovery', url), checkRegistration(metadata), checkPkce(metadata), ...scopes];
  } catch (error) {
    const expected = `metadata whose issuer is "${options.issuer}"`;
    if (!options.jwksUri && !options.introspection?.endpoint)
      return [failed('discovery', describeError(error), expected, FIXES.keys_unavailable)];
    const fix = 'Tokens can be checked without it, but clients cannot find where to sign in.';
    return [warned('discovery', describeError(error), expected, fix)];
  }
}

/** RFC 6749 section 3.3 lets an issuer refuse a request that names no scope. */
function checkScopes({ scopes_supported: offered }: JsonObject, { issuers, upstreams }: Config): Finding[] {
  const names = Object.entries(upstreams)
    .filter(([, { scopes }]) =>
      advertisedScopes(issuers, scopes).every((scope) => scope === 'offline_access'),
    )
    .map(([name]) => name);
  if (names.length === 0) return [];
  const seen = `clients of ${names.join(', ')} are told to ask for none`;
  const setting = listOf(offered).includes('openid')
    ? 'Add "signInScopes: [openid]" to this issuer'
    : "Set the upstream's scopes";
  const fix = `${setting}. An issuer that has no default scope, such as oidc-provider or Dex, ends the sign-in with access_denied or invalid_scope.`;
  return [warned('scopes', seen, 'at least one scope', fix)];
}

function checkRegistration(metadata: JsonObject): Finding {
  const ways = [
    metadata.client_id_metadata_document_supported === true && 'client ID metadata documents',
    typeof metadata.registration_endpoint === 'string' && 'dynamic registration',
  ].filter(Boolean);
  if (ways.length > 0) return passed('client registration', ways);
  return warned(
    'client registration',
    'neither',
    'client_id_metadata_document_supported or a registration_endpoint',
    'Register each client at the issuer and give its users the client id. See docs/providers.md.',
  );
}

function checkPkce({ code_challenge_methods_supported: methods }: JsonObject): Finding {
  if (listOf(methods).includes('S256')) return passed('PKCE', 'S256');
  const fix = 'Turn PKCE on at the issuer. A client that keeps to the MCP specification stops without it.';
  return warned('PKCE', methods, 'S256 in code_challenge_methods_supported', fix);
}

async function checkKeys({ keys, introspection }: Issuer): Promise<Finding[]> {
  await keys.refresh();
  const usable: string[] = [];
  for (const alg of ALGORITHMS) if ((await keys.candidates({ alg })).length > 0) usable.push(alg);
  if (usable.length > 0)
    return [passed('keys', `${keys.keys.length} published, usable for ${usable.join(', ')}`)];

  const seen = keys.problem ?? keys.keys.map(({ kid, kty, alg, use }) => ({ kid, kty, alg, use }));
  const expected = 'a public signing key: RSA of 2048 bits or more, EC or Ed25519';
  if (introspection) return [warned('keys', seen, expected, 'None is needed if all tokens are opaque.')];
  return [failed('keys', seen, expected, keys.problem ? FIXES.keys_unavailable : FIXES.algorithm)];
}

/** Introspects a made-up token, to try the endpoint and the gateway's credentials for it. */
async function checkIntrospection({ introspection }: Issuer): Promise<Finding[]> {
  if (!introspection) return [];
  const answer = await introspection.introspect(introspection.prefix + randomUUID());
  if (answer instanceof TokenFault && answer.code === 'introspection_failed')
    return [failed('introspection', answer.seen, answer.expected, FIXES.introspection_failed)];
  if (answer instanceof TokenFault && answer.code === 'inactive')
    return [passed('introspection', 'a made-up token is not active')];
  const fix = 'Point introspection.endpoint at an endpoint that checks tokens.';
  return [failed('introspection', 'a made-up token is active', 'not active', fix)];
}

function checkPeople({ admin, issuers }: Config): Section[] {
  const groups = new Set(issuers.map(({ issuer, samePeopleAs }) => samePeopleAs ?? issuer));
  if (!admin || groups.size === 1) return [];
  const fix =
    'Where two of them know the same people, set samePeopleAs, or a person can approve their own call.';
  const finding = warned('people', [...groups], 'issuers with no person in common', fix);
  return [{ subject: 'approvals', findings: [finding] }];
}

const listOf = (value: Json | undefined) => (Array.isArray(value) ? value : []);
