import { z } from 'zod';
import { listOf, scope, text, trustedUrl } from '../../core/options.ts';

const settings = z
  .strictObject({
    clientId: text
      .optional()
      .describe("An app of your own at the server's provider. Absent: the gateway registers."),
    clientSecret: text.optional(),
    scopes: listOf(scope).optional().describe('Default: those that the server asks for.'),
    issuer: trustedUrl
      .optional()
      .describe('The provider that the server must name. It may be at a private address.'),
    metadataDocument: z
      .boolean()
      .default(true)
      .describe('false where the provider cannot reach publicUrl. The gateway then registers dynamically.'),
  })
  .refine(({ clientId, clientSecret }) => clientId ?? !clientSecret, 'clientSecret needs a clientId')
  // MCP, "Authorization Server Binding". Otherwise the upstream's metadata would choose who is sent the secret.
  .refine(
    ({ clientSecret, issuer }) => issuer ?? !clientSecret,
    'clientSecret needs issuer, the provider that the app belongs to',
  );

export const linkOptions = z.union([
  settings,
  z.boolean().transform((isOn) => (isOn ? settings.parse({}) : undefined)),
]);

export type LinkOptions = z.output<typeof settings>;

export const linkPath = (upstream: string) => `/connect/link/${upstream}`;
/** Each upstream has its own, so that one provider cannot be given another's code (RFC 9700 section 4.4.2). */
export const linkCallbackPath = (upstream: string) => `${linkPath(upstream)}/callback`;
