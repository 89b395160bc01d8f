import { CachedToken } from './cached-token.ts';
import type { CredentialContext, ServiceCredential } from './credentials.ts';
import type { OAuthClientOptions } from '../options.ts';
import { tokenSource } from './token-source.ts';

/** The gateway's own token, from the client credentials grant (RFC 6749 section 4.4). */
export function clientCredentials(
  options: OAuthClientOptions,
  context: CredentialContext,
): ServiceCredential {
  const endpoint = tokenSource(options, context);
  const token = new CachedToken(context.monotonic);
  const obtain = () => endpoint.request('client_credentials');
  return { get: () => token.get(obtain), rejected: () => token.drop(), close: () => endpoint.close() };
}
