import { generateKeyPairSync, sign } from 'node:crypto';
import { base64url, exportSPKI, SignJWT } from 'jose';
import { PEOPLE, PUBLIC_URL } from '../support/gateway.js';
import { inSeconds, makeKey } from '../support/issuer.js';

export const ALICE = { ...PEOPLE.alice, aud: `${PUBLIC_URL}/mcp`, plan: 'paid' };

/** The issuer settings under which each token below fails as it says. */
export const strictIssuers = ({ issuer }) => ({
  issuers: [
    {
      issuer: issuer.url,
      claims: { domain: ['org.domain', 'hd'] },
      requiredClaims: { plan: ['paid', 'trial'] },
      introspection: { ...issuer.introspection, prefix: 'at_' },
    },
  ],
});

const encode = (part) => base64url.encode(JSON.stringify(part));
const claimsOf = (issuer) => ({ ...ALICE, iss: issuer.url, exp: inSeconds(600) });
const jwt = (claims, header) => (issuer) => issuer.token({ ...ALICE, ...claims }, undefined, header);
const opaque = (claims) => (issuer) => issuer.opaque({ ...ALICE, ...claims }, 'at_');
const edited = (edit) => async (issuer) => edit((await issuer.token(ALICE)).split('.'), issuer).join('.');

async function keyedWithPublicKey(issuer) {
  const [{ kid, publicKey }] = issuer.keys;
  const secret = Buffer.from(await exportSPKI(publicKey));
  return new SignJWT(claimsOf(issuer)).setProtectedHeader({ alg: 'HS256', kid }).sign(secret);
}

async function bringingItsOwnKey(issuer) {
  const key = await makeKey();
  return issuer.token(ALICE, key, { kid: undefined, jwk: key.jwk });
}

function signedWithShortKey(issuer) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  issuer.keys.push({ jwk: { ...publicKey.export({ format: 'jwk' }), kid: 'short' } });
  const input = `${encode({ alg: 'RS256', kid: 'short' })}.${encode(claimsOf(issuer))}`;
  return `${input}.${sign('sha256', Buffer.from(input), privateKey).toString('base64url')}`;
}

/** A description, the fault, and how to make the token from an issuer. */
export const BAD_TOKENS = [
  ['cut short', 'malformed', edited((parts) => parts.slice(0, 2))],
  ['encrypted', 'malformed', () => `${encode({ alg: 'dir', enc: 'A256GCM' })}..aXY.Y2lwaGVy.dGFn`],
  ['with padding', 'malformed', edited(([header, ...rest]) => [`${header}=`, ...rest])],
  ['with a damaged header', 'malformed', edited(([, ...rest]) => ['x', ...rest])],
  ['of no known form', 'opaque', () => 'some-api-key'],
  ['that is a key of another gateway', 'unlisted_key', () => `gatehouse_${'a'.repeat(43)}`],
  ['that another gateway has issued', 'not_issued', () => `gatehouse.${'a'.repeat(60)}`],
  ['with a critical header', 'critical_header', jwt({}, { crit: ['b64'], b64: true })],
  ['of another issuer', 'unknown_issuer', jwt({ iss: 'https://other.test' })],
  ['with a slash after its issuer', 'unknown_issuer', (issuer) => jwt({ iss: `${issuer.url}/` })(issuer)],
  ['with no issuer', 'unknown_issuer', jwt({ iss: undefined })],
  ['with alg none', 'algorithm', edited(([, claims]) => [encode({ alg: 'none' }), claims, ''])],
  ['keyed with the public key', 'algorithm', keyedWithPublicKey],
  ['with an invented kid', 'unknown_key', async (issuer) => issuer.token(ALICE, await makeKey())],
  ['signed with a short key', 'unknown_key', signedWithShortKey],
  ['that brings its own key', 'signature', bringingItsOwnKey],
  ['with no signature', 'signature', edited(([header, claims]) => [header, claims, ''])],
  ['with changed claims', 'signature', edited((parts, issuer) => parts.with(1, encode(claimsOf(issuer))))],
  ['with no exp', 'no_expiry', jwt({ exp: undefined })],
  ['with exp in a string', 'bad_time', jwt({ exp: '9999999999' })],
  ['that has expired', 'expired', jwt({ exp: inSeconds(-10) })],
  ['that is early', 'not_yet_valid', jwt({ nbf: inSeconds(3600) })],
  ['with the nonce of an ID token', 'not_access_token', jwt({ nonce: 'n' })],
  ['with the at_hash of an ID token', 'not_access_token', jwt({ at_hash: 'h' })],
  [
    'for a client, with no sign of an access token',
    'not_access_token',
    jwt({ aud: 'agent', client_id: undefined }),
  ],
  ['labelled as an ID token', 'not_access_token', jwt({ token_use: 'id' })],
  ['labelled as a refresh token', 'not_access_token', jwt({ typ: 'Refresh', scope: 'mcp' })],
  ['typed as a logout token', 'not_access_token', jwt({}, { typ: 'application/Logout+JWT' })],
  ["of a type that only ends as an access token's does", 'not_access_token', jwt({}, { typ: 'x-at+jwt' })],
  ['with the events of a logout token', 'not_access_token', jwt({ events: { logout: {} } })],
  ['bound to a key', 'bound', jwt({ cnf: { jkt: 'thumbprint' } })],
  ['without a required claim', 'required_claim', jwt({ plan: undefined })],
  ['with another value in a required claim', 'required_claim', jwt({ plan: 'free' })],
  ['with two values for a dotted name', 'ambiguous_claim', jwt({ 'org.domain': 'a', org: { domain: 'b' } })],
  ['with half a character in its sub', 'no_subject', jwt({ sub: 'a\ud800' })],
  ['with a number in its sub that may have been rounded', 'no_subject', jwt({ sub: 2 ** 53 })],
  ['with no sub', 'no_subject', jwt({ sub: undefined })],
  ['with no aud', 'audience', jwt({ aud: undefined })],
  ['for "account"', 'audience', jwt({ aud: 'account' })],
  ['for another upstream', 'audience', jwt({ aud: [`${PUBLIC_URL}/other/mcp`, `${PUBLIC_URL}/mcp/`] })],
  ['that is opaque and unknown', 'inactive', () => 'at_unknown'],
  ['that is opaque and active in a string', 'inactive', opaque({ active: 'true' })],
  ['that is opaque and expired', 'expired', opaque({ exp: inSeconds(-10) })],
  ['that is opaque and of another issuer', 'unknown_issuer', opaque({ iss: 'https://other.test' })],
  ['that is opaque and for another audience', 'audience', opaque({ aud: 'other' })],
  ['that is opaque and has no aud', 'audience', opaque({ aud: undefined })],
  ['that is an opaque refresh token', 'not_access_token', opaque({ token_use: 'refresh_token' })],
  [
    'that is opaque and of no stated kind',
    'not_access_token',
    opaque({ token_type: undefined, aud: undefined }),
  ],
  ['that is opaque and bound', 'bound', opaque({ cnf: { 'x5t#S256': 'thumbprint' } })],
  ['that is opaque and for DPoP', 'not_access_token', opaque({ token_type: 'DPoP' })],
];
