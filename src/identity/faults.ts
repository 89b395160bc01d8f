import type { Reason } from '../core/reasons.ts';
import { Refusal } from '../core/refusal.ts';

export type Check =
  | 'key'
  | 'format'
  | 'issuer'
  | 'algorithm'
  | 'signature'
  | 'introspection'
  | 'lifetime'
  | 'kind'
  | 'required claims'
  | 'subject'
  | 'audience';

/** Called for each check that a token passes, for `doctor`'s step-by-step report. */
export type CheckListener = (check: Check, seen: unknown) => void;

/** Callers and audit records get fixed words, so that neither repeats anything from a token. */
const invalid = (check: Check, why: string) => ({
  check,
  why,
  refusal: new Refusal('invalid_token', `the token is refused: ${why}.`, { detail: why }),
});
const unavailable = (check: Check, reason: Reason, why: string) => ({
  check,
  why,
  refusal: new Refusal(reason, `${why}.`),
});

/** Every way in which a token can fail. */
export const FAULTS = {
  unlisted_key: invalid('key', "it is not one of this gateway's keys"),
  key_expired: invalid('key', 'the key has expired'),
  not_issued: invalid('format', 'it is not an access token that this gateway has issued'),
  grant_ended: invalid('lifetime', 'its grant has ended'),
  grant_unavailable: unavailable('lifetime', 'store_unavailable', "the token's grant could not be read"),
  malformed: invalid('format', 'it is not a signed JWT'),
  opaque: invalid('format', 'it is not a signed JWT, and no issuer here takes such opaque tokens'),
  critical_header: invalid('format', 'its header has an extension that is not supported'),
  unknown_issuer: invalid('issuer', 'its issuer is not trusted'),
  algorithm: invalid('algorithm', 'its algorithm is not accepted'),
  keys_unavailable: unavailable(
    'signature',
    'keys_unavailable',
    "the issuer's keys could not be fetched yet",
  ),
  unknown_key: invalid('signature', "it is not signed by one of the issuer's keys"),
  signature: invalid('signature', 'its signature does not verify'),
  introspection_failed: unavailable(
    'introspection',
    'introspection_unavailable',
    'the issuer could not be asked about the token',
  ),
  introspection_busy: unavailable(
    'introspection',
    'introspection_unavailable',
    'too many unknown tokens are being checked',
  ),
  inactive: invalid('introspection', 'its issuer says that it is not active'),
  no_expiry: invalid('lifetime', 'it has no exp claim'),
  bad_time: invalid('lifetime', 'its exp or nbf claim is not a number'),
  expired: invalid('lifetime', 'it has expired'),
  not_yet_valid: invalid('lifetime', 'it is not valid yet'),
  not_access_token: invalid('kind', 'it is not an access token'),
  bound: invalid('kind', 'it is bound to a key, so it is not a bearer token'),
  required_claim: invalid('required claims', 'it lacks a required claim'),
  ambiguous_claim: invalid('required claims', 'a dotted claim name fits it in ways that disagree'),
  no_subject: invalid('subject', 'it names no subject'),
  audience: invalid('audience', 'it is meant for another audience'),
};

export type FaultCode = keyof typeof FAULTS;

/** Why one token fails. `seen` and `expected` are for the operator, and never hold the token itself. */
export class TokenFault {
  readonly code: FaultCode;
  readonly seen: unknown;
  readonly expected: unknown;

  constructor(code: FaultCode, seen: unknown, expected: unknown) {
    this.code = code;
    this.seen = seen;
    this.expected = expected;
  }

  get refusal(): Refusal {
    return FAULTS[this.code].refusal;
  }
}
