import { expect, test } from 'vitest';
import { button, link, seen, useBrowser } from '../console/browser.js';
import { reachable } from '../console/provider.js';
import { reasonOf } from './desktop.js';
import { underRemoteControl, UPSTREAM } from './remote.js';

const open = useBrowser();

test("an operator narrows a wrap in the console, and stops it from its run's page", async () => {
  const { gateway, start, runs } = await underRemoteControl(await reachable());
  const wrap = start();
  await wrap.call('echo');
  const page = await open(`${gateway.url}/admin#token=${gateway.admin.otto.token}`);
  for (const place of ['Access', 'Controls']) await link(page, place).click();
  for (const name of ['Add a control', 'Deny tools']) await button(page, name).click();
  await page.getByLabel('Name').fill('no echo');
  await page.getByLabel('Upstream').selectOption(UPSTREAM);
  await page.getByLabel('Tools').fill('echo');
  for (const name of ['Review', 'Put in force']) await button(page, name).click();
  await expect.poll(async () => reasonOf(await wrap.call('echo')), { interval: 250 }).toBe('tool_denied');

  await page.goto(`${gateway.url}/admin#/runs/${(await runs())[0].id}`);
  await seen(page, UPSTREAM);
  for (const name of ['Stop', 'Stop run']) await button(page, name).click();
  expect(await wrap.exited).toBe(1);
});
