import { z } from 'zod';
import { listOf, scope, text } from '../core/options.ts';

const OWN_PARAMETERS =
  /^(client_id|client_secret|redirect_uri|response_(type|mode)|scope|state|nonce|code_challenge.*)$/;

export const authorizationParameters = z.record(
  text.refine((name) => !OWN_PARAMETERS.test(name), 'the gateway sets this parameter itself'),
  text,
);

/** The gateway as an OpenID client at one of its issuers. */
export const openIdClientShape = {
  clientId: text,
  clientSecret: text.optional().describe('Absent: a public client.'),
  clientAuth: z.enum(['post', 'basic']).default('post').describe('How the secret is sent.'),
  issuer: text.optional().describe('One of issuers. Default: the first.'),
  scopes: listOf(scope).default(['email']).describe('Asked for beside openid.'),
};
