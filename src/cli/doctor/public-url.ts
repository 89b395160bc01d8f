import { isDeepStrictEqual } from 'node:util';
import { addressesOf, addressOf, authorizationServersOf } from '../../config/schema.ts';
import type { Config } from '../../config/schema.ts';
import { describeError } from '../../core/log.ts';
import { trustedUrl } from '../../core/options.ts';
import { METADATA_PATH } from '../../gate/settings.ts';
import { AnswerError, IssuerConnection } from '../../oauth/issuer-connection.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

/** What a client that has no token yet meets at `publicUrl`. */
export async function checkPublicUrl(config: Config, names: readonly string[]): Promise<Section[]> {
  const { publicUrl } = config;
  const connection = new IssuerConnection();
  const scheme = trustedUrl.safeParse(publicUrl).success
    ? []
    : [warned('scheme', 'http', 'https', 'Tokens cross the network in the clear. Put TLS in front.')];
  const reaching = addressesOf(config).filter(({ members }) =>
    members.some((member) => names.includes(member)),
  );
  const found = await Promise.all(reaching.map(({ name }) => checkResource(connection, config, name))).catch(
    (error: unknown) => {
      const fix = 'Start gatehouse serve. If it runs, check the DNS, TLS and load balancer in front of it.';
      // Running this before the first start is usual, so silence is not a failure.
      return [[warned('reachable', describeError(error), 'an answer', fix)]];
    },
  );
  return [{ subject: `public URL ${publicUrl}`, findings: [...scheme, ...found.flat()] }];
}

/** It rejects if nothing answers. */
async function checkResource(connection: IssuerConnection, config: Config, name: string): Promise<Finding[]> {
  const { path, resource } = addressOf(config, name);
  const url = config.publicUrl + METADATA_PATH + path;
  const expected = { resource, authorization_servers: authorizationServersOf(config) };
  const seen = await connection.json(url).then(
    (metadata) => ({
      resource: metadata.resource,
      authorization_servers: metadata.authorization_servers ?? [],
    }),
    (error: unknown) => {
      if (!(error instanceof AnswerError)) throw error;
      return error.message;
    },
  );
  const metadataFix =
    typeof seen === 'string'
      ? `Route ${METADATA_PATH} to the gateway, with no sign-in or redirect in front of it.`
      : 'The gateway at this URL runs another config. Reload it, or correct publicUrl.';
  const metadata = isDeepStrictEqual(seen, expected)
    ? passed(`metadata of ${name}`, url)
    : failed(`metadata of ${name}`, seen, expected, metadataFix);

  const { statusCode, headers, body } = await connection.send(resource, { form: {} });
  await body.dump();
  const given = String(headers['www-authenticate'] ?? 'no WWW-Authenticate');
  const pointer = `resource_metadata="${url}"`;
  const challengeFix = `Route ${path} to the gateway unchanged, and let its WWW-Authenticate header through.`;
  const challenge =
    statusCode === 401 && given.includes(pointer)
      ? passed(`challenge of ${name}`, `401 at ${resource}`)
      : failed(`challenge of ${name}`, `${statusCode} with ${given}`, `401 with ${pointer}`, challengeFix);
  return [metadata, challenge];
}
