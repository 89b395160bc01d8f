import { expect, test, vi } from 'vitest';
import { Failure } from '../../src/admin/failure.ts';
import { TokenRequestLimits } from '../../src/admin/sign-in/limits.ts';
import { atEnd } from '../support/servers.js';

test('a flood of failing sign-ins reaches the issuer at a bounded rate, and another address goes in between', async () => {
  vi.useFakeTimers();
  atEnd(() => vi.useRealTimers());
  const limits = new TokenRequestLimits(Date.now);
  const asked = [];
  const signIn = (state, address) =>
    limits.signIn(state, address, async () => (asked.push(address), new Failure('sign_in_failed', 'no')));
  const flood = Array.from({ length: 300 }, (_, at) => signIn(`${at}`, 'flood'));
  void signIn('own', 'other');
  await vi.advanceTimersByTimeAsync(999);
  expect([asked.length, asked.indexOf('other')]).toEqual([64, 17]);
  await vi.runAllTimersAsync();
  const refused = (await Promise.all(flood)).filter(({ error }) => error === 'rate_limited');
  expect(refused).toHaveLength(300 - 16 - 256);
});
