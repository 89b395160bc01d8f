import { afterAll, beforeAll, expect } from 'vitest';
import { startWithAdmin } from '../support/admin.js';
import { atEnd } from '../support/servers.js';
import { launchChromium } from './chromium.js';
import { reachable } from './provider.js';

/** One Chromium for the test file. It gives a function that opens a page with cookies of its own. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async (url, options) => {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(10_000);
    const page = await context.newPage();
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (line) => /Content Security|Trusted/i.test(line.text()) && faults.push(line.text()));
    atEnd(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

/** `linkFor(name)` opens the console signed in. */
export async function startConsole(changes, options) {
  const gateway = await startWithAdmin({ ...(await reachable()), ...changes }, options);
  return Object.assign(gateway, {
    linkFor: (name) => `${gateway.url}/admin#token=${gateway.admin[name].token}`,
  });
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const link = (scope, name) => scope.getByRole('link', { name });
export const seen = (scope, text) => scope.getByText(text).first().waitFor();
export const gone = (scope, text) => scope.getByText(text).first().waitFor({ state: 'detached' });
export const visit = (page, place) => page.goto(page.url().replace(/#.*/, `#/${place}`));

/** Has the page ask again now, as it does when its tab is shown. */
export const poll = (page) => page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");

export async function press(page, ...names) {
  for (const name of names) await button(page, name).click();
}

export async function signIn(page, login) {
  await page.getByRole('button', { name: 'Sign in with' }).click();
  await page.getByLabel('Account').fill(login);
  await button(page, 'Sign in').click();
  await button(page, 'Sign out').waitFor();
  return page;
}

/** Deleting needs approval. */
export const HOLDING = {
  tools: {
    'list_*': 'cases:read',
    update_case: 'cases:write',
    'delete_*': { permission: 'cases:write', approval: true },
  },
};
