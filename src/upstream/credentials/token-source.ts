import { describeError } from '../../core/log.ts';
import { Refusal } from '../../core/refusal.ts';
import { AnswerError } from '../../oauth/issuer-connection.ts';
import { TokenEndpoint } from '../../oauth/token-endpoint.ts';
import type { OAuthClientOptions } from '../options.ts';
import type { FetchedToken } from './cached-token.ts';
import { noCredential } from './credentials.ts';
import type { CredentialContext } from './credentials.ts';

/** The errors that speak of the caller's token (RFC 8693 section 2.2.2, and what issuers send instead). */
const ABOUT_SUBJECT = new Set(['invalid_request', 'invalid_grant', 'access_denied']);

export type TokenSource = ReturnType<typeof tokenSource>;

/** Requests tokens for one upstream, and turns each failure into a refusal. */
export function tokenSource(options: OAuthClientOptions, { upstream, log, headersWith }: CredentialContext) {
  const endpoint = new TokenEndpoint(options);
  const { scopes, audience, resource } = options;
  const target = {
    ...(scopes.length > 0 && { scope: scopes.join(' ') }),
    ...(audience && { audience }),
    ...(resource && { resource }),
  };
  async function request(
    grantType: string,
    form: Record<string, string> = {},
  ): Promise<FetchedToken | Refusal> {
    try {
      const { token, lifetime } = await endpoint.request({ grant_type: grantType, ...form, ...target });
      return { headers: headersWith('authorization', `Bearer ${token}`), lifetime };
    } catch (error) {
      const answer = error instanceof AnswerError && error.status !== 200 ? error : undefined;
      const why = answer ? `it answered ${answer.status} ${answer.oauthError}`.trim() : describeError(error);
      const detail = `the token endpoint gave no token: ${why}`;
      log.warn({ upstream, error: detail }, 'a token for the upstream could not be had');
      if (form.subject_token && answer && ABOUT_SUBJECT.has(answer.oauthError)) return noCredential(detail);
      const message = 'the gateway could not get a token for the server, so try again later.';
      return new Refusal('upstream_token_unavailable', message, { detail });
    }
  }
  return { request, close: () => endpoint.close() };
}
