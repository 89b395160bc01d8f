import { hash, randomUUID } from 'node:crypto';
import { callerOf } from '../support/caller.js';
import { startWithLogin } from './world.js';

export const REDIRECT = 'http://127.0.0.1:1/callback';
export const INVALID_GRANT = { status: 400, error: 'invalid_grant' };

/** `startWithLogin`, with the authorization server on. */
export const startServer = (changes, options) =>
  startWithLogin({ authorizationServer: true, ...changes }, options);

const formOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));

async function post(url, body, headers) {
  const response = await fetch(url, { method: 'POST', body, headers });
  const text = await response.text();
  return { status: response.status, ...(text.startsWith('{') && JSON.parse(text)) };
}

export const register = ({ url }, metadata) =>
  post(
    `${url}/oauth/register`,
    JSON.stringify({
      client_name: 'Notes',
      redirect_uris: [REDIRECT],
      token_endpoint_auth_method: 'none',
      ...metadata,
    }),
    { 'content-type': 'application/json' },
  );

/** An OAuth client that speaks each step by hand. `at` names another replica, or the gateway after a restart. */
export function oauthClient(gateway, clientId, credentials = () => ({})) {
  const send = async (path, fields, at = gateway) =>
    post(at.url + path, formOf({ client_id: clientId, ...(await credentials()), ...fields }));
  const verifier = randomUUID() + randomUUID();
  const resource = `${gateway.publicUrl}/mcp`;
  const client = {
    id: clientId,
    url: (parameters) =>
      `${gateway.publicUrl}/oauth/authorize?${formOf({
        client_id: clientId,
        response_type: 'code',
        redirect_uri: REDIRECT,
        state: 'the state',
        code_challenge: hash('sha256', verifier, 'base64url'),
        code_challenge_method: 'S256',
        resource,
        ...parameters,
      })}`,
    consent: (login, parameters, browser = gateway.browser()) =>
      browser.openAs(login, client.url(parameters)),
    code: async (...given) =>
      (await (await client.consent(...given)).press('Allow')).url.searchParams.get('code'),
    redeem: (code, fields, at) =>
      send(
        '/oauth/token',
        { grant_type: 'authorization_code', code, code_verifier: verifier, resource, ...fields },
        at,
      ),
    signIn: async (login, parameters, browser) =>
      client.redeem(await client.code(login, parameters, browser), parameters),
    refresh: ({ refresh_token }, fields, at) =>
      send('/oauth/token', { grant_type: 'refresh_token', refresh_token, ...fields }, at),
    revoke: (token, at) => send('/oauth/revoke', { token }, at),
  };
  return client;
}

export const registered = async (gateway, metadata) =>
  oauthClient(gateway, (await register(gateway, metadata)).client_id);

export const callerWith = ({ url }, { access_token }, path = '/mcp') => callerOf(url + path, access_token);
export const statusWith = async (...given) => (await callerWith(...given).call('list_cases')).status;

/** A clock for the gateway that a test can move ahead. */
export function movableClock() {
  let ahead = 0;
  return Object.assign(() => Date.now() + ahead, { advance: (ms) => (ahead += ms) });
}
