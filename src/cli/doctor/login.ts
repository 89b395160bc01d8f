import { SignInFailure } from '../../authorization/failure.ts';
import { LoginProvider } from '../../authorization/login/provider.ts';
import { CALLBACK_PATH, issuerOfClient } from '../../authorization/options.ts';
import type { LoginOptions } from '../../authorization/options.ts';
import type { Config } from '../../config/schema.ts';
import { describeError } from '../../core/log.ts';
import type { IssuerOptions } from '../../identity/options.ts';
import { discoverEndpoint } from '../../oauth/discovery.ts';
import { AnswerError, asClient, IssuerConnection } from '../../oauth/issuer-connection.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

/** The chain from a client to the identity provider, as far as it can be tried with no person. */
export async function checkLogin(config: Config): Promise<Section[]> {
  const { login, publicUrl } = config;
  const loginAt = issuerOfClient(login, config.issuers);
  if (!login || !loginAt) return [];
  const provider = new LoginProvider({ login, loginAt, publicUrl }, () => performance.now());
  const connection = new IssuerConnection(loginAt.ca);
  const started = await provider.start();
  const findings =
    started instanceof SignInFailure
      ? [failed('discovery', started.message, 'OpenID Connect metadata', 'Correct the issuer.')]
      : await Promise.all([
          checkRequest(connection, started.url, publicUrl + CALLBACK_PATH),
          checkSecret(connection, login, loginAt, publicUrl + CALLBACK_PATH),
          config.authorizationServer ? checkServer(config, started.url) : [],
        ]);
  await Promise.all([provider.close(), connection.close()]);
  return [{ subject: `login as ${login.clientId}`, findings: findings.flat() }];
}

/** RFC 6749 section 4.1.2.1: a provider shows an error for an unknown client or redirect URI, and sends back any other. */
async function checkRequest(connection: IssuerConnection, url: string, callback: string): Promise<Finding> {
  const fix = `Check clientId and scopes, and register the redirect URI ${callback}.`;
  try {
    const { statusCode, headers, body } = await connection.send(url);
    await body.dump();
    const query = URL.parse(String(headers.location ?? ''), url)?.searchParams;
    const error = query?.get('error') ?? query?.get('authError') ?? (statusCode >= 400 && statusCode);
    return error
      ? failed('login page', error, 'the login page', fix)
      : passed('login page', `no error before the login, for ${callback}`);
  } catch (error) {
    return warned('login page', describeError(error), 'an answer', 'Browsers must be able to reach it.');
  }
}

/** A provider checks the client before the code, so `invalid_grant` for a made-up code says that the secret is right. */
async function checkSecret(
  connection: IssuerConnection,
  login: LoginOptions,
  { issuer }: IssuerOptions,
  callback: string,
): Promise<Finding> {
  const form = {
    grant_type: 'authorization_code',
    code: 'doctor',
    redirect_uri: callback,
    code_verifier: 'x'.repeat(43),
  };
  const post = login.clientSecret
    ? asClient(login, login.clientAuth, form)
    : { form: { ...form, client_id: login.clientId } };
  const error = await discoverEndpoint(connection, issuer, 'token_endpoint')
    .then((url) => connection.json(url, post))
    .catch((thrown: unknown) => thrown);
  const code = error instanceof AnswerError ? error.oauthError || `${error.status}` : describeError(error);
  if (code === 'invalid_grant') return passed('client secret', 'not refused');
  const finding = /_client$|^401$/.test(code) ? failed : warned;
  return finding(
    'client secret',
    code,
    'invalid_grant, for a made-up code',
    'Check clientSecret and clientAuth.',
  );
}

async function checkServer({ publicUrl }: Config, loginUrl: string): Promise<Finding[]> {
  const query = new URL(loginUrl).searchParams;
  const isOffline =
    query.get('scope')?.split(' ').includes('offline_access') || query.get('access_type') === 'offline';
  const fix =
    'Add offline_access to login.scopes or, for Google, access_type: offline to its parameters. Without a refresh token, a leaver keeps access for up to a day.';
  const refresh = isOffline
    ? passed('refresh token', 'asked for')
    : warned('refresh token', 'not asked for', 'offline access', fix);

  const [connection, url] = [new IssuerConnection(), `${publicUrl}/.well-known/oauth-authorization-server`];
  const route = `Route ${url}, /oauth and /connect to the gateway, and restart it after a change to login.`;
  const metadata = await connection.json(url).then(
    ({ issuer }) =>
      issuer === publicUrl ? passed('own metadata', url) : failed('own metadata', issuer, publicUrl, route),
    // The public URL's own section reports a gateway that does not answer.
    (error: unknown) =>
      error instanceof AnswerError ? failed('own metadata', error.message, 'metadata', route) : [],
  );
  await connection.close();
  return [refresh, metadata].flat();
}
