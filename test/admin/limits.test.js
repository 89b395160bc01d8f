import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../src/core/clock.ts';
import { Throttle } from '../../src/admin/api/throttle.ts';
import { stoppedClock, times } from '../bounds/world.js';
import { startWithAdmin } from '../support/admin.js';

describe('one principal', () => {
  const bob = { issuer: 'https://auth.test', sub: 'bob' };

  test('is held to a rate, which spares others and ends with the minute', async () => {
    const time = stoppedClock();
    const { admin } = await startWithAdmin({}, time);
    let answered = 0;
    while (answered <= 1200 && (await admin.bob.get('/me')).status === 200) answered++;
    expect([answered, (await admin.bob.get('/decisions')).json.error]).toEqual([1200, 'rate_limited']);
    expect((await admin.lena.get('/me')).status).toBe(200);
    time.now += MINUTE;
    expect((await admin.bob.get('/me')).status).toBe(200);
  });

  test('has only so many requests under way', async () => {
    const throttle = new Throttle(() => 0);
    const answers = await times(33, () => throttle.run(bob, async () => 'done'));
    expect(answers.filter((answer) => answer !== 'done')).toMatchObject([{ error: 'rate_limited' }]);
    expect(await throttle.run(bob, () => 'done')).toBe('done');
  });

  test('pays more for large answers', async () => {
    const throttle = new Throttle(() => 0);
    const large = 'x'.repeat(11 * 2 ** 20);
    let answered = 0;
    while (answered <= 1200 && typeof (await throttle.run(bob, () => large)) === 'string') answered++;
    expect(answered).toBe(100);
  });
});
