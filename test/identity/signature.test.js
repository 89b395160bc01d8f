import { constants, KeyObject, sign } from 'node:crypto';
import * as fc from 'fast-check';
import { base64url, createLocalJWKSet, exportJWK, jwtVerify } from 'jose';
import { expect, test, vi } from 'vitest';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { Refusal } from '../../src/core/refusal.ts';
import { Issuers } from '../../src/identity/issuers.ts';
import { issuerOptions } from '../../src/identity/options.ts';
import { ALGORITHMS } from '../../src/identity/jwt/jwt.ts';
import { Tokens } from '../../src/identity/tokens.ts';
import { makeKey, startIssuer } from '../support/issuer.js';
import { atEnd } from '../support/servers.js';

const NOW = 1_800_000_000;
const CLAIMS = { sub: 'alice', aud: 'gateway', scope: 'mcp', exp: NOW + 60 };
const algorithms = ALGORITHMS;

/** One key for each algorithm. All of RSA share one, and no key names its algorithm. */
async function start() {
  const issuer = await startIssuer();
  const rsa = await makeKey('RS256');
  const keyFor = async (alg) => {
    const key = /^[RP]S/.test(alg) ? rsa : await makeKey(alg);
    const jwk = { ...(await exportJWK(key.publicKey)), kid: alg };
    return { alg, kid: alg, privateKey: KeyObject.from(key.privateKey), jwk };
  };
  issuer.keys = await Promise.all(algorithms.map(keyFor));
  const services = { clock: () => NOW * 1000, monotonic: () => 0, log: NO_LOG, meter: { keyFetch() {} } };
  const tokens = new Tokens([issuerOptions.parse({ issuer: issuer.url })], services);
  atEnd(() => tokens.close());
  await tokens.start();

  const keys = createLocalJWKSet({ keys: issuer.keys.map(({ jwk }) => jwk) });
  const options = { algorithms, issuer: issuer.url, audience: 'gateway', requiredClaims: ['exp', 'sub'] };
  const time = { clockTolerance: 5, currentDate: new Date(NOW * 1000) };
  return {
    issuer,
    tokens,
    ours: async (jwt) => !((await tokens.verify(`Bearer ${jwt}`, ['gateway'])) instanceof Refusal),
    theirs: (jwt) =>
      jwtVerify(jwt, keys, { ...options, ...time }).then(
        () => true,
        () => false,
      ),
  };
}

const changeSignature = (change) => (jwt) =>
  jwt.replace(/[^.]*$/, (signature) => base64url.encode(change(Buffer.from(signature, 'base64url'))));

test('the verdict is that of jose, for every algorithm and for changed times, keys and bytes', async () => {
  const { issuer, ours, theirs } = await start();
  const rarely = (arbitrary) =>
    fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, { arbitrary, weight: 1 });
  const time = fc.oneof(
    fc.integer({ min: NOW - 8, max: NOW + 8 }),
    fc.constantFrom(undefined, null, `${NOW}`, NOW + 0.5),
  );
  const times = fc.record({ exp: time, nbf: time }, { requiredKeys: [] });
  const damage = fc.oneof(
    fc
      .nat()
      .map((at) => changeSignature((bytes) => bytes.with(at % bytes.length, bytes[at % bytes.length] ^ 1))),
    fc.nat(300).map((length) => changeSignature((bytes) => bytes.subarray(0, length))),
    fc.constantFrom(
      changeSignature((bytes) => Buffer.concat([Buffer.of(0), bytes])),
      changeSignature((bytes) => Buffer.concat([bytes, Buffer.of(0)])),
      changeSignature((bytes) => bytes.fill(0)),
    ),
    fc.nat().map((at) => (jwt) => [...jwt].with(at % jwt.lastIndexOf('.'), 'A').join('')),
  );
  const [keys, kids] = [fc.constantFrom(...issuer.keys), fc.constantFrom(...algorithms)];
  const verdicts = new Set();
  await fc.assert(
    fc.asyncProperty(keys, rarely(kids), rarely(times), rarely(damage), async (key, kid, changed, spoil) => {
      const signed = await issuer.token({ ...CLAIMS, ...changed }, key, { kid: kid ?? key.kid });
      const jwt = spoil ? spoil(signed) : signed;
      const verdict = await theirs(jwt);
      expect(await ours(jwt)).toBe(verdict);
      verdicts.add(`${key.alg} ${verdict}`);
    }),
    { seed: 1, numRuns: 400 },
  );
  expect(verdicts.size).toBe(algorithms.length * 2);
});

test('no other spelling of a token passes', async () => {
  const { issuer, ours } = await start();
  const signed = await Promise.all(issuer.keys.map((key) => issuer.token(CLAIMS, key)));
  const [back, inserted] = [fc.nat(200), fc.constantFrom(...'= \t+/.A-_é'.split(''))];
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...signed), back, inserted, async (jwt, fromEnd, character) => {
      expect(await ours([...jwt].toSpliced(jwt.length - fromEnd, 0, character).join(''))).toBe(false);
    }),
    { seed: 1, numRuns: 200, examples: signed.map((jwt) => [jwt, 0, 'A']) },
  );
});

test.each([
  ['ES256', 'in DER', 'sha256', {}],
  ['ES256', 'over another digest', 'sha384', { dsaEncoding: 'ieee-p1363' }],
  [
    'PS256',
    'with another salt length',
    'sha256',
    { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: 20 },
  ],
  ['PS256', 'with the padding of RS256', 'sha256', {}],
])('neither takes a signature for %s %s', async (alg, _, digest, options) => {
  const { issuer, ours, theirs } = await start();
  const key = issuer.keys.find((each) => each.alg === alg);
  const input = (await issuer.token(CLAIMS, key)).replace(/\.[^.]*$/, '');
  const jwt = `${input}.${base64url.encode(sign(digest, Buffer.from(input), { key: key.privateKey, ...options }))}`;
  expect([await ours(jwt), await theirs(jwt)]).toEqual([false, false]);
});

test('a token is verified once, whether it is good or bad', async () => {
  const { issuer, ours } = await start();
  const verify = vi.spyOn(Issuers.prototype, 'verify');
  atEnd(() => verify.mockRestore());
  const good = await issuer.token(CLAIMS);
  const bad = changeSignature((bytes) => bytes.reverse())(good);
  for (let count = 0; count < 5; count++) expect([await ours(good), await ours(bad)]).toEqual([true, false]);
  expect(verify).toHaveBeenCalledTimes(2);
});

test('a token has no second signature but the one that ECDSA allows, cached or not', async () => {
  const { issuer, ours } = await start();
  const jwt = await issuer.token(
    CLAIMS,
    issuer.keys.find(({ alg }) => alg === 'ES256'),
  );
  const order = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551n;
  const mirrored = changeSignature((bytes) => {
    const s = order - BigInt(`0x${bytes.toString('hex', 32)}`);
    return Buffer.concat([bytes.subarray(0, 32), Buffer.from(s.toString(16).padStart(64, '0'), 'hex')]);
  })(jwt);
  expect([await ours(jwt), await ours(mirrored)]).toEqual([true, true]);
  // The last character has four bits to spare, which a decoder ignores.
  const respelt = jwt.slice(0, -1) + String.fromCharCode(jwt.charCodeAt(jwt.length - 1) + 1);
  expect([await ours(respelt), await ours(`${jwt}==`)]).toEqual([false, false]);
});

test('a token that was brought to the wrong audience serves at its own, and is not verified again', async () => {
  const { issuer, tokens, ours } = await start();
  const verify = vi.spyOn(Issuers.prototype, 'verify');
  atEnd(() => verify.mockRestore());
  const jwt = await issuer.token(CLAIMS);
  for (let count = 0; count < 2; count++) {
    expect(await tokens.verify(`Bearer ${jwt}`, ['another'])).toBeInstanceOf(Refusal);
    expect(await ours(jwt)).toBe(true);
  }
  expect(verify).toHaveBeenCalledTimes(1);
});

test('tokens for another audience push no good one out', async () => {
  const { issuer, ours } = await start();
  const good = await issuer.token(CLAIMS);
  await ours(good);
  const padding = 'x'.repeat(2 ** 20);
  for (let count = 0; count < 26; count++)
    expect(await ours(await issuer.token({ ...CLAIMS, aud: 'another', padding }))).toBe(false);
  const verify = vi.spyOn(Issuers.prototype, 'verify');
  atEnd(() => verify.mockRestore());
  expect(await ours(good)).toBe(true);
  expect(verify).not.toHaveBeenCalled();
});
