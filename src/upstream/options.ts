import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { z } from 'zod';
import { httpUrl, listOf, pem, scope, text, trustedUrl } from '../core/options.ts';
import type { Path, Problem } from '../core/problem.ts';
import { linkOptions } from './linked/options.ts';
import { commandProblem } from './transports/stdio/checks.ts';
import type { OwnFiles } from './transports/stdio/checks.ts';
import { commandOf, commandShape } from './transports/stdio/options.ts';
import { MIN_MASKED_LENGTH, secretsIn } from '../core/secrets.ts';

export const headerValue = text.regex(/^[ -~]+$/, 'a header value is one line of ASCII');

/** Headers that frame the message or that the gate has checked. */
const RESERVED =
  /^(host|connection|keep-alive|upgrade|expect|te|transfer-encoding|content-.*|accept(-encoding)?|last-event-id|mcp-.*|gatehouse-.*)$/i;

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, 'expected a header name')
  .refine((name) => !RESERVED.test(name), 'the proxy sets this header itself');

function succeeds(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

const certificate = pem.refine(
  (given) => succeeds(() => new X509Certificate(given)),
  'expected a certificate',
);

const oauthClient = {
  tokenUrl: trustedUrl.optional().describe("Absent: the token_endpoint in the issuer's metadata."),
  ca: certificate.optional().describe('The only authorities that may vouch for the token endpoint.'),
  clientId: text,
  clientSecret: text,
  clientAuth: z.enum(['basic', 'post']).default('basic').describe('How the client secret is sent.'),
  scopes: listOf(scope).default([]),
  audience: text.optional().describe('Sent as the audience parameter.'),
  resource: text
    .refine(
      (uri) => URL.canParse(uri) && !/[#\s]/.test(uri),
      'expected an absolute URI without a fragment (RFC 8707); for a plain name, use audience',
    )
    .optional()
    .describe('Sent as the resource parameter of RFC 8707.'),
};

const clientCredentials = z
  .strictObject({ issuer: trustedUrl.optional(), ...oauthClient })
  .refine(({ issuer, tokenUrl }) => issuer ?? tokenUrl, 'give an issuer or a tokenUrl');

const tokenExchange = z
  .strictObject({
    issuer: listOf(trustedUrl, 1).describe("Only this issuer's tokens are shown to the token endpoint."),
    ...oauthClient,
  })
  .refine(
    ({ issuer, tokenUrl }) => issuer.length <= 1 || tokenUrl,
    'with several issuers, give the tokenUrl that may see the tokens of them all',
  );

const perCaller = z.union([
  z.strictObject({
    file: text,
    header: headerName
      .optional()
      .describe('Carries the credential as written. Absent: Authorization: Bearer.'),
  }),
  text.transform((file) => ({ file, header: undefined })),
]);

const auth = z
  .strictObject({
    bearer: headerValue.optional().describe('Sent as Authorization: Bearer.'),
    headers: z.record(headerName, headerValue).default({}),
    clientCredentials: clientCredentials.optional().describe("The gateway's own OAuth token."),
    tokenExchange: tokenExchange.optional().describe("Trades each caller's token for another, by RFC 8693."),
    perCaller: perCaller.optional().describe("A secret file that holds each caller's own credential."),
    link: linkOptions
      .optional()
      .describe('Each person links their own account at this server. It needs login.'),
  })
  .refine((given) => {
    const hasHeader = Object.keys(given.headers).some((name) => name.toLowerCase() === 'authorization');
    return [given.bearer, given.clientCredentials, hasHeader].filter(Boolean).length <= 1;
  }, 'give only one of bearer, clientCredentials and an Authorization header')
  .refine(
    (given) => [given.tokenExchange, given.perCaller, given.link].filter(Boolean).length <= 1,
    'give only one of tokenExchange, perCaller and link',
  );

const tls = z
  .strictObject({
    ca: certificate.optional().describe('The only authorities that may vouch for this upstream.'),
    cert: certificate.optional().describe("The gateway's client certificate, followed by its chain."),
    key: pem.optional(),
  })
  .refine(({ cert, key }) => !cert === !key, { error: 'give cert and key together', abort: true })
  .refine(
    ({ cert, key }) => succeeds(() => createSecureContext({ cert, key })),
    'the key does not belong to the cert, or it is encrypted',
  );

/** The part of an upstream's settings that says how to reach it. */
export const connectionShape = {
  url: httpUrl.optional().describe("The server's Streamable HTTP endpoint. Give this or command."),
  ...commandShape,
  auth: auth.prefault({}),
  tls: tls.optional().describe('For an https url. Read each with ${file:path}.'),
  mask: listOf(text)
    .default([])
    .describe('Further names of headers, env variables and query values that hold a credential.'),
  identity: z.boolean().default(false).describe('Send the signed principal in Gatehouse-Identity.'),
};

/** That a server is either a URL or a command, with only the keys of its kind. Paths start at the upstream. */
export function serverProblems(
  name: string,
  options: ServerOptions & { readonly roots: boolean },
  { folder, ...own }: OwnFiles & { readonly folder: string },
  upstreams: Readonly<Record<string, ServerOptions>> = { [name]: options },
): Problem[] {
  const { url, auth, tls, identity, roots, env, cwd, process } = options;
  const command = commandOf(options);
  if (!command === !url)
    return [
      {
        path: [],
        message: url ? 'give either url or command, not both' : 'url is missing, and so is command',
      },
    ];
  const hasAuth = Object.values({ ...auth, headers: Object.keys(auth.headers).length }).some(Boolean);
  const ofOtherKind = command ? { auth: hasAuth, tls, identity, roots } : { env, cwd, process };
  const misplaced = Object.entries(ofOtherKind)
    .filter(([, given]) => given)
    .map(([key]) => ({
      path: [key],
      message: `${key} is for an upstream with a ${command ? 'url' : 'command'}`,
      fix: key === 'auth' ? 'Give a command its credentials under env.' : 'Remove it.',
    }));
  const commands = () =>
    Object.entries(upstreams).flatMap(([each, given]) => {
      const other = commandOf(given);
      return other ? { ...other, name: each, folder } : [];
    });
  const problem = command && commandProblem({ ...command, name, folder }, own, commands());
  const unmasked = configuredSecrets(options)
    .filter(({ spellings: [value = ''] }) => value.length < MIN_MASKED_LENGTH)
    .map(({ name: key, path }) => ({
      path,
      message: `${key} has under ${MIN_MASKED_LENGTH} characters, so it is not masked where the server repeats it`,
      fix: 'Use a longer credential.',
      warning: true,
    }));
  return [...misplaced, ...(problem ? [problem] : []), ...unmasked];
}

export type ServerOptions = z.output<z.ZodObject<typeof connectionShape>>;
/** Of a server that is reached over HTTP. */
export type ConnectionOptions = ServerOptions & { readonly url: string };
export type OAuthClientOptions = z.output<typeof clientCredentials>;
export type TokenExchangeOptions = z.output<typeof tokenExchange>;
export type PerCallerOptions = z.output<typeof perCaller>;

/** The credentials that are written in an upstream's settings. */
export function configuredSecrets({ url, auth, env = {}, command = [], mask }: ServerOptions) {
  const at = (path: Path, name: string, value: string | undefined) =>
    secretsIn(name, value ?? '', [...mask, 'bearer']).flatMap((secret) => (value ? { ...secret, path } : []));
  return [
    ...at(['url'], 'url', url),
    ...command.flatMap((word, index) => at(['command', index], 'command', word)),
    ...Object.entries(env).flatMap(([name, value]) => at(['env', name], name, value)),
    ...Object.entries(auth.headers).flatMap(([name, value]) => at(['auth', 'headers', name], name, value)),
    ...at(['auth', 'bearer'], 'bearer', auth.bearer),
  ];
}
