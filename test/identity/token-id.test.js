import { expect, test } from 'vitest';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { Keyring } from '../../src/core/keyring.ts';
import { issuerOptions } from '../../src/identity/options.ts';
import { Tokens } from '../../src/identity/tokens.ts';
import { startIssuer } from '../support/issuer.js';
import { atEnd } from '../support/servers.js';
import { ALICE } from './bad-tokens.js';

const [OLD, NEW] = ['o'.repeat(32), 'n'.repeat(32)];

async function identityOf(issuer, token, secrets = [OLD]) {
  const options = issuerOptions.parse({ issuer: issuer.url, introspection: issuer.introspection });
  const clocks = { clock: Date.now, monotonic: Date.now };
  const tokens = new Tokens([options], {
    ...clocks,
    keyring: new Keyring(secrets),
    log: NO_LOG,
    meter: { keyFetch() {} },
  });
  atEnd(() => tokens.close());
  return (await tokens.verify(`Bearer ${token}`, [ALICE.aud])).identity;
}

test("a token's id is its jti", async () => {
  const issuer = await startIssuer();
  for (const token of [
    await issuer.token({ ...ALICE, jti: 'id:7' }),
    issuer.opaque({ ...ALICE, jti: 'id:7' }),
  ])
    expect((await identityOf(issuer, token)).tokenId).toBe('id:7');
});

test('a token with no usable jti gets a digest, which no second signature changes', async () => {
  const issuer = await startIssuer();
  const ids = new Set();
  for (const jti of [undefined, 7, '', 'a\nb', 'x'.repeat(201)]) {
    const claims = { ...ALICE, jti, exp: 4e9 };
    const [one, other] = [await issuer.token(claims), await issuer.token(claims)];
    const { tokenId } = await identityOf(issuer, one);
    expect(other).not.toBe(one);
    expect(tokenId).toMatch(/^[\w-]{22}$/);
    expect((await identityOf(issuer, other)).tokenId).toBe(tokenId);
    ids.add(tokenId);
  }
  expect(ids.size).toBe(5);
});

test('a jti that is the opaque token itself is not its id, and an id is still known after the secret rotates', async () => {
  const issuer = await startIssuer();
  const token = issuer.opaque(ALICE, 'at_');
  issuer.answers.get(token).jti = token.slice(3);
  const { tokenId } = await identityOf(issuer, token);
  expect(token).not.toContain(tokenId);
  const rotated = await identityOf(issuer, token, [NEW, OLD]);
  expect(rotated.tokenId).not.toBe(tokenId);
  expect(rotated.earlierTokenIds).toEqual([tokenId]);
});
