import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from '@redis/client';
import { makeCertificate } from './certificates.js';
import { freePort } from './servers.js';

/**
 * Starts a redis-server of the test's own on loopback. It keeps an append-only file, so `kill()` and then
 * `start()` bring it back on the same port with its data. Other options are Redis settings.
 */
export async function startRedis({ password, tls = false, ...given } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'gatehouse-redis-'));
  const own = tls ? makeCertificate('redis') : undefined;
  const pem = join(dir, 'redis.pem');
  if (own) writeFileSync(pem, own.cert + own.key);
  const port = String(await freePort());
  const settings = {
    bind: '127.0.0.1',
    port: tls ? '0' : port,
    dir,
    save: '',
    appendonly: 'yes',
    appendfsync: 'no',
    ...given,
    ...(password && { requirepass: password }),
    ...(tls && { 'tls-port': port, 'tls-cert-file': pem, 'tls-key-file': pem, 'tls-ca-cert-file': pem }),
    ...(tls && { 'tls-auth-clients': 'optional' }),
  };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, value]);
  let child;

  const redis = {
    url: `${tls ? 'rediss' : 'redis'}://${password ? `:${encodeURIComponent(password)}@` : ''}127.0.0.1:${port}`,
    ca: own?.cert,
    async command(...args) {
      const client = await createClient({ url: redis.url, RESP: 2 }).connect();
      return client.sendCommand(args).finally(() => client.destroy());
    },
    async start() {
      child = spawn('redis-server', args, { stdio: ['ignore', 'pipe', 'inherit'] });
      await untilReady(child);
    },
    async kill() {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill('SIGKILL');
      await once(child, 'exit');
    },
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
    async close() {
      await redis.kill();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  await redis.start();
  return redis;
}

function untilReady(child) {
  let output = '';
  return new Promise((resolve, reject) => {
    child.stdout.on('data', (chunk) => {
      if ((output += chunk).includes('Ready to accept connections')) resolve();
    });
    child.once('error', reject);
    child.once('exit', () => reject(new Error(`redis-server did not start:\n${output}`)));
  });
}
