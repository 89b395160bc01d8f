import type { FaultCode } from '../../identity/faults.ts';

/** What to do about each way in which a token can fail. */
export const FIXES: Readonly<Record<FaultCode, string>> = {
  unlisted_key:
    'Copy the whole key, without quotes. To make a new one, run "gatehouse key NAME" and add its entry.',
  key_expired: "Set a later until in the key's entry, or make a new key.",
  not_issued:
    "Only the running gateway can check a token that it issued. Try the person's login with doctor --login.",
  grant_ended: 'Sign in from the client again. The trail says why, in a grant.revoked record.',
  grant_unavailable: 'Check the store.',
  malformed:
    'Copy the whole access token. If it is encrypted, ask the issuer for a signed one by naming this resource as its audience.',
  opaque:
    "Have the issuer send JWTs for this resource, or set the issuer's introspection, with a prefix that fits its tokens.",
  critical_header: 'Turn that header extension off at the issuer.',
  unknown_issuer:
    'Add it to issuers, or spell the entry exactly as the token does: a last slash, the scheme and a version in the path all count.',
  algorithm:
    'Have the issuer sign with an asymmetric algorithm, such as RS256 or ES256, and publish its key.',
  keys_unavailable:
    "Check the issuer's URL, or set jwksUri. Behind a proxy, set HTTPS_PROXY; for a private authority, set the issuer's ca.",
  unknown_key:
    "Get a new token, since its key may have been withdrawn. Check that jwksUri is this issuer's, and that an RSA key has 2048 bits or more.",
  signature:
    "Copy the token again, whole. If that does not help, it was signed for another API: ask for this resource's audience or scopes.",
  introspection_failed:
    "For 400 or 401, check introspection's clientId, clientSecret and style. Otherwise check its endpoint, HTTPS_PROXY and the issuer's ca.",
  introspection_busy: 'Find what sends the bad tokens, or raise introspection.failuresPerSecond.',
  inactive:
    "Get a new token. If that is not active either, let the gateway's client introspect other clients' tokens at the issuer.",
  no_expiry: 'Give access tokens a lifetime at the issuer.',
  bad_time: 'Remove whatever rewrites that claim at the issuer.',
  expired: 'Get a new token. If this one is new, set the clock of this machine or of the issuer.',
  not_yet_valid: 'Set the clock of this machine or of the issuer.',
  not_access_token:
    "Send the access_token of the issuer's answer, not its id_token or refresh_token. If this is the access token, ask for a scope or a URL as its audience, or set the issuer's acceptIdTokens.",
  bound: 'Turn DPoP and certificate binding off for this client at the issuer.',
  required_claim: "Get a token with that claim, or correct the issuer's requiredClaims.",
  ambiguous_claim: 'Have the issuer send that claim once, either nested or under its whole name.',
  no_subject:
    "Name the claim that identifies the caller in the issuer's claims.sub. For machines: [sub, client_id].",
  audience:
    "Have the issuer put the expected value in aud. Or list the value seen, if only this server goes by it, in the upstream's audiences. Where there is no aud, set the issuer's claims.audience.",
};
