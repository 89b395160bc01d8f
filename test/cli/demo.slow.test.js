import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { plainBrowser } from '../sign-in/browser.js';
import { callerWith, registered } from '../sign-in/client.js';
import { callerOf } from '../support/caller.js';
import { runCli, startCli } from '../support/cli.js';
import { connect, SDK_1 } from '../support/clients.js';
import { scratchFolder } from '../support/servers.js';

test('the demo shows the gate at work, and keeps serving', async () => {
  const demo = startCli(['demo']);
  await demo.until(/Serving until/);
  const printed = (pattern) => pattern.exec(demo.stdout)[1];
  for (const line of [
    /reader +list_cases, export_cases\n/,
    /editor +list_cases, export_cases, update_case/,
    /editor +update_case → C-1 is now closed/,
    /reader +update_case → 403 policy_denied/,
    /"event":"attempt".*\n.*"event":"success".*\n.*"event":"denied"/,
    /status_post_public → Posted: All systems go/,
    /status_post_public → flow_denied/,
    /list_cases → budget_exhausted/,
  ]) {
    expect(demo.stdout).toMatch(line);
  }

  const url = printed(/URL +(\S+)/);
  const reader = await connect(SDK_1, { url, token: printed(/reader +Authorization: Bearer (\S+)/) });
  const [{ text }] = (await reader.callTool({ name: 'list_cases' })).content;
  expect(text).toContain('C-2');
  expect(text).not.toContain('C-3');

  const admin = (path) => callerOf(new URL(`/admin/api/${path}`, url).href, printed(/#token=(\S+)/));
  const pending = async () => (await admin('approvals').send('GET')).json.items;
  await expect.poll(pending).toHaveLength(1);
  const [{ id, digest }] = await pending();
  await admin(`approvals/${id}`).post({ decision: 'approve', digest });
  await demo.until(/delete_case → C-2 was deleted/);

  const config = printed(/config +(\S+)/);
  const [{ origin }, [, issuer]] = [new URL(url), /issuer: (\S+)/.exec(readFileSync(config, 'utf8'))];
  const [gateway, browser] = [
    { url: origin, publicUrl: origin },
    plainBrowser({ [origin]: origin, [issuer]: issuer }),
  ];
  const client = await registered(gateway);
  const consent = await browser.open(`${(await browser.open(client.url())).url}?account=editor`);
  const tokens = await client.redeem((await consent.press('Allow')).url.searchParams.get('code'));
  const signedIn = await connect(SDK_1, callerWith(gateway, await client.refresh(tokens)));
  expect((await signedIn.listTools()).tools.map(({ name }) => name)).toContain('update_case');

  expect((await runCli(['audit', 'verify', '--config', config])).code).toBe(0);
  expect(await demo.stop('SIGINT')).toMatchObject({ code: 0, stderr: '' });
  expect(existsSync(config)).toBe(false);
});

test('the demo lends its config to the other commands, overwrites nothing and leaves nothing', async () => {
  const cwd = scratchFolder();
  const args = ['demo', '--config', 'gatehouse.yaml'];
  const demo = startCli(args, { cwd });
  await demo.until(/Serving until/);
  expect(await runCli(args, { cwd })).toMatchObject({ code: 1, stderr: expect.stringContaining('exists') });
  expect((await runCli(['demo', '--config', 'absent/g.yaml'], { cwd })).stderr).toContain('no folder absent');
  expect((await runCli(['audit', 'verify'], { cwd })).stdout).toContain('intact');
  expect((await runCli(['audit', 'verify', '.'], { cwd })).stderr).toBe('Cannot read .: it is a folder.\n');
  await demo.stop('SIGINT');
  expect(readdirSync(cwd)).toEqual([]);
});

test('serve never falls back to the demo', async () => {
  const { code, stderr } = await runCli(['serve'], { cwd: scratchFolder() });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/gatehouse\.yaml.*gatehouse init/s)]);
});
