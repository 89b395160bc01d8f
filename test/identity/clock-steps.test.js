import { expect, test } from 'vitest';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { HOUR } from '../../src/core/clock.ts';
import { Refusal } from '../../src/core/refusal.ts';
import { issuerOptions } from '../../src/identity/options.ts';
import { Tokens } from '../../src/identity/tokens.ts';
import { makeKey, startIssuer } from '../support/issuer.js';
import { atEnd } from '../support/servers.js';
import { ALICE } from './bad-tokens.js';
import { manualClock } from './clock.js';

async function start() {
  const [issuer, clock, monotonic] = [await startIssuer(), manualClock(), manualClock()];
  const options = issuerOptions.parse({ issuer: issuer.url, introspection: issuer.introspection });
  const tokens = new Tokens([options], { clock, monotonic, log: NO_LOG, meter: { keyFetch() {} } });
  atEnd(() => tokens.close());
  await tokens.start();
  const passes = async (token) =>
    !((await tokens.verify(`Bearer ${await token}`, [ALICE.aud])) instanceof Refusal);
  return { issuer, clock, monotonic, passes };
}

test('after the clock steps back, a revoked token still ends with the cache', async () => {
  const { issuer, clock, monotonic, passes } = await start();
  const token = issuer.opaque(ALICE);
  expect(await passes(token)).toBe(true);
  issuer.answers.delete(token);
  clock.advance(-HOUR);
  monotonic.advance(30_000);
  expect(await passes(token)).toBe(false);
});

test('after the clock steps back, a new signing key is still fetched', async () => {
  const { issuer, clock, monotonic, passes } = await start();
  const key = await makeKey();
  expect(await passes(issuer.token(ALICE, key))).toBe(false);
  issuer.keys.push(key);
  clock.advance(-HOUR);
  monotonic.advance(10_000);
  expect(await passes(issuer.token(ALICE, key))).toBe(true);
});

test('a token that was refused during a brief jump forward passes seconds later', async () => {
  const { issuer, clock, monotonic, passes } = await start();
  const token = await issuer.token(ALICE);
  clock.advance(26 * HOUR);
  expect(await passes(token)).toBe(false);
  clock.advance(-26 * HOUR);
  monotonic.advance(5000);
  expect(await passes(token)).toBe(true);
});
