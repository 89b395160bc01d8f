import { expect, test } from 'vitest';
import { checkToken } from '../../src/cli/doctor/token.ts';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { loadConfig } from '../../src/config/load.ts';
import { FAULTS } from '../../src/identity/faults.ts';
import { Issuers } from '../../src/identity/issuers.ts';
import { callerOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { inSeconds, startIssuer } from '../support/issuer.js';
import { atEnd } from '../support/servers.js';
import { ALICE, BAD_TOKENS, strictIssuers } from './bad-tokens.js';

async function diagnose({ config }, token) {
  const loaded = loadConfig(config);
  const issuers = new Issuers(loaded.config.issuers, {
    clock: Date.now,
    monotonic: Date.now,
    log: NO_LOG,
    meter: { keyFetch() {} },
  });
  atEnd(() => issuers.close());
  const report = await checkToken(token, issuers, loaded, 'cases');
  expect(JSON.stringify(report)).not.toContain(token);
  return report.sections.flatMap(({ findings }) => findings).filter(({ status }) => status === 'fail');
}

/** The gate refuses the token for this fault, and doctor names the same one. */
async function expectFault(gateway, token, code, status) {
  const { why, check } = FAULTS[code];
  const answer = await callerOf(`${gateway.url}/mcp`, token).call('list_cases');
  expect(answer.status).toBe(status);
  expect(answer.json.error.message).toContain(`: ${why}.`);
  expect(answer.headers['www-authenticate']?.startsWith('Bearer error="invalid_token"')).toBe(
    status === 401 || undefined,
  );
  expect(gateway.upstream.received).toEqual([]);

  const [finding, ...others] = await diagnose(gateway, token);
  expect(finding).toMatchObject({ check, cause: why, expected: expect.anything(), fix: expect.any(String) });
  expect(finding).toHaveProperty('seen');
  expect(others).toEqual([]);
  expect(JSON.stringify([gateway.logs, answer.text, answer.headers])).not.toContain(token);
}

test.each(BAD_TOKENS)('a token %s is refused, and doctor names the same cause', async (_, code, make) => {
  const gateway = await startGateway(strictIssuers);
  const token = await make(gateway.issuer);
  await expectFault(gateway, token, code, 401);
  if (token.includes('.')) expect(gateway.issuer.asked).toEqual([]);
});

test.each([
  ['keys_unavailable', (issuer) => issuer.token(ALICE)],
  ['introspection_failed', (issuer) => issuer.opaque(ALICE, 'at_')],
])('an issuer that was never up gives 503, and doctor names %s', async (code, make) => {
  const issuer = Object.assign(await startIssuer(), { down: true });
  await expectFault(await startGateway(strictIssuers, { issuer }), await make(issuer), code, 503);
});

test('every fault that lies in a token has an example', () => {
  const circumstances = [
    'keys_unavailable',
    'introspection_failed',
    'introspection_busy',
    'key_expired',
    'grant_ended',
    'grant_unavailable',
  ];
  expect(new Set([...BAD_TOKENS.map(([, code]) => code), ...circumstances])).toEqual(
    new Set(Object.keys(FAULTS)),
  );
});

test('tokens that only resemble the bad ones pass, at the gate and in doctor', async () => {
  const gateway = await startGateway(strictIssuers);
  const { issuer } = gateway;
  const tokens = [
    await issuer.token({ ...ALICE, nonce: 'n', scope: 'openid', typ: 'Bearer' }, undefined, { typ: 'JWT' }),
    await issuer.token({ ...ALICE, nonce: 'n' }, undefined, { typ: 'application/at+jwt' }),
    await issuer.token(ALICE, undefined, { typ: 'application/okta-internal-at+jwt' }),
    await issuer.token({
      ...ALICE,
      aud: ['account', ALICE.aud],
      plan: ['old', 'trial'],
      token_use: 'access',
    }),
    await issuer.token({ ...ALICE, nbf: inSeconds(3) }),
    await issuer.token({ ...ALICE, iat: 'yesterday', sub: 42 }),
    issuer.opaque({ ...ALICE, exp: `${inSeconds(60)}`, nbf: null }, 'at_'),
    issuer.opaque({ ...ALICE, exp: undefined, token_type: undefined }, 'at_with.dots.'),
  ];
  for (const token of tokens) {
    expect((await callerOf(`${gateway.url}/mcp`, token).call('list_cases')).status).toBe(200);
    expect(await diagnose(gateway, token)).toEqual([]);
  }
});
