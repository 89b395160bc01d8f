import { chmodSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { reasonOf } from '../support/caller.js';
import { startGateway } from '../support/gateway.js';
import { scripted, valueOf } from './world.js';

const [UID, GID] = [54_321, 54_322];
/** Another user may not be able to read this checkout, so the server is given as text. */
const SOURCE = readFileSync(join(import.meta.dirname, 'server.js'), 'utf8');
const command = [process.execPath, '--input-type=module', '--eval', SOURCE.replaceAll('${', '$${')];

function settingsOf(server, user) {
  chmodSync(server.folder, 0o711);
  return { ...server.settings({ command, process: user }), env: { DIR: '{dir}' } };
}

test('with uid, a command runs as that user alone or, if the gateway may not change user, not at all', async () => {
  const umask = process.umask(0o077);
  onTestFinished(() => void process.umask(umask));
  const server = scripted();
  const gateway = await startGateway({ cases: settingsOf(server, { uid: UID, gid: GID }) });
  const answer = await gateway.alice.call('place');
  if (process.getuid() !== 0) {
    expect(reasonOf(answer)).toBe('upstream_unreachable');
    expect(JSON.stringify(gateway.logs)).toContain('may not change user');
    return;
  }
  const { env, uid, groups } = valueOf(answer);
  expect({ uid, groups }).toEqual({ uid: UID, groups: [GID] });
  expect(env).not.toHaveProperty('npm_config_userconfig');
  const attempt = async (action, path) => valueOf(await gateway.alice.call('attempt', { action, path }));
  for (const folder of [env.DIR, env.HOME, env.TMPDIR, env.npm_config_cache])
    expect(await attempt('mkdir', join(folder, 'new'))).toBe('done');
  expect(statSync(join(env.DIR, 'new'))).toMatchObject({ uid: UID, gid: GID });
  expect(await attempt('read', `/proc/${process.pid}/environ`)).toBe('EACCES');
  expect(await attempt('mkdir', join(dirname(env.DIR), 'new'))).toBe('EACCES');
});

test("a uid that is added later gets a cache of its own, and not the one that the gateway's user runs", async () => {
  const server = scripted();
  const cacheOf = async (user) => {
    const { alice, close } = await startGateway({ cases: settingsOf(server, user) });
    const { env } = valueOf(await alice.call('place'));
    await close();
    return env.npm_config_cache;
  };
  expect(await cacheOf({})).not.toBe(await cacheOf({ uid: process.getuid(), gid: process.getgid() }));
});
