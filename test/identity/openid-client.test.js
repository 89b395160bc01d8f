import { MockAgent } from 'undici';
import { expect, test, vi } from 'vitest';
import { HttpClient } from '../../src/net/connections.ts';
import { OpenIdClient } from '../../src/oauth/openid-client.ts';
import { atEnd } from '../support/servers.js';

test.each([
  ['https://auth.acme.test/token', 'invalid_grant', 2],
  ['https://localhost/token', 'loopback address', 1],
])('an issuer elsewhere that names %s as its token endpoint gives %s', async (endpoint, told, requests) => {
  const issuer = 'https://auth.acme.test';
  const network = new MockAgent();
  network.disableNetConnect();
  const json = { headers: { 'content-type': 'application/json' } };
  const server = network.get(issuer);
  server
    .intercept({ path: '/.well-known/openid-configuration' })
    .reply(200, { issuer, token_endpoint: endpoint }, json);
  server.intercept({ path: '/token', method: 'POST' }).reply(400, { error: 'invalid_grant' }, json);
  const dialled = vi.spyOn(HttpClient.prototype, 'to').mockReturnValue(network);
  atEnd(() => dialled.mockRestore());

  const options = { issuer, clientId: 'console', clientSecret: 'secret', parameters: {} };
  await expect(new OpenIdClient(options, Date.now).refresh('refresh-token')).rejects.toThrow(told);
  expect(dialled).toHaveBeenCalledTimes(requests);
});
