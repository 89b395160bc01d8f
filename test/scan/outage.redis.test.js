import { expect, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { startRedis } from '../support/redis.js';
import { atEnd } from '../support/servers.js';
import { TOKEN } from './samples.js';

const RESULT = { content: [{ type: 'text', text: TOKEN }] };

test.each(['kill', 'freeze'])(
  'after a %s of the store, an observing guard fails no call, and a result that sets a mark is withheld',
  async (fault) => {
    const redis = await startRedis();
    atEnd(redis.close);
    const guard = {
      budgets: [
        { calls: 0, per: 'session' },
        { calls: 0, per: '1h' },
      ],
      conditions: [{ when: '!("private" in marks)' }],
    };
    const scan = [{ find: 'secrets', marks: 'private' }];
    const guards = [
      { name: 'trial', match: { sub: 'bob' }, mode: 'observe', scan, ...guard },
      { name: 'counted', match: { sub: 'bob' }, mode: 'observe', budgets: guard.budgets },
      { name: 'dlp', match: { sub: 'alice' }, scan },
    ];
    const { alice, bob } = await startGateway(
      { secret: 's'.repeat(32), store: { redis: redis.url, timeout: '500ms' }, guards },
      { answer: ({ result }) => result(RESULT) },
    );
    await redis[fault]();
    expect((await bob.call('list_cases')).json.result).toEqual(RESULT);
    expect(reasonOf(await alice.call('list_cases'))).toBe('content_denied');
    if (fault === 'freeze') redis.thaw();
  },
);
