import { z } from 'zod';
import { delay, pem, text } from '../core/options.ts';

function isRedisUrl(url: string): boolean {
  if (!/^rediss?:\/\/[^/]/i.test(url) || !URL.canParse(url)) return false;
  const { pathname, username, password, search, hash } = new URL(url);
  const isEncoded = !/%(?![\da-f]{2})/i.test(username + password);
  return isEncoded && /^(\/\d*)?$/.test(pathname) && !search && !hash;
}

const redisUrl = text.refine(
  isRedisUrl,
  'expected redis:// or rediss://[user:password@]host[:port][/db], with the password percent-encoded',
);

const tls = z
  .strictObject({
    ca: pem.optional().describe('Trusted in place of the system roots.'),
    cert: pem.optional().describe('A client certificate.'),
    key: pem.optional(),
  })
  .refine(({ cert, key }) => !cert === !key, 'cert and key go together');

export const storeOptions = z
  .strictObject({
    redis: redisUrl.optional().describe('Redis or Valkey, for replicas. Absent: SQLite in dataDir.'),
    tls: tls.optional(),
    prefix: text.default('gatehouse:').describe('Starts every Redis key. Replicas share one.'),
    timeout: delay.prefault('2s').describe('A store that takes longer counts as down.'),
  })
  .refine((store) => !store.tls || /^rediss:/i.test(store.redis ?? ''), {
    path: ['tls'],
    error: 'needs a rediss:// URL in redis',
  })
  .prefault({});

export type StoreOptions = z.output<typeof storeOptions>;
export type RedisOptions = StoreOptions & { readonly redis: string };

/** Names the server without its password. */
export function describeRedis({ redis }: { readonly redis: string }): string {
  return `Redis at ${new URL(redis).host}`;
}
