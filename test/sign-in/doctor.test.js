import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { runCli, startCli, writeConfig } from '../support/cli.js';
import { startServer } from './client.js';

test('doctor passes a working chain, and names a wrong secret and an unregistered redirect URI', async () => {
  const { config } = await startServer();
  const findingsWith = async (changes) => {
    const { stdout } = await runCli(['doctor', '--json', '--config', writeConfig({ ...config, ...changes })]);
    return JSON.parse(stdout).sections.flatMap(({ findings }) =>
      findings.map(({ check, status }) => `${status} ${check}`),
    );
  };
  const working = await findingsWith({});
  for (const check of ['login page', 'client secret', 'refresh token', 'own metadata', 'metadata of cases'])
    expect(working).toContain(`pass ${check}`);
  expect(working.join()).not.toContain('registration');
  const login = { ...config.login, clientSecret: 'mistyped', scopes: ['email'] };
  expect(await findingsWith({ login, publicUrl: `http://localhost:${config.listen.port}` })).toEqual(
    expect.arrayContaining(['fail login page', 'fail client secret', 'warn refresh token']),
  );
});

test("doctor --login shows a real login's claims and roles", async () => {
  const gateway = await startServer();
  const input = new PassThrough();
  const doctor = startCli(['doctor', '--login', '--config', writeConfig(gateway.config)], { input });
  await expect.poll(() => doctor.stderr).toContain('Paste');
  const stopAt = ({ origin }) => origin === gateway.url;
  const { url } = await gateway.browser().openAs('alice', /http\S+/.exec(doctor.stderr)[0], { stopAt });
  input.end(`${url}\n`);
  const { code, stdout } = await doctor.exited;
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/claim hd: acme\.test.*ok +refresh.*roles +editor, reader/s),
  ]);
});
