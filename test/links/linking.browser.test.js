import { expect, test } from 'vitest';
import { button, link, press, seen, useBrowser } from '../console/browser.js';
import { connect, SDK_1 } from '../support/clients.js';
import { ACCOUNTS, startLinking, textOf } from './world.js';

const open = useBrowser();

async function signIn(page, account) {
  await page.getByLabel('Account').fill(account);
  await button(page, 'Sign in').click();
}

test('two people link in Chromium, and each is seen as themselves on a direct path and through an endpoint', async () => {
  const gateway = await startLinking();
  for (const [name, address] of Object.entries({
    alice: gateway.address,
    bob: `${gateway.publicUrl}/connect`,
  })) {
    const page = await open(address);
    await signIn(page, name);
    await page.getByText('Not linked').waitFor();
    // Cookies know no ports, so on loopback the two providers would share a session.
    await page.context().clearCookies({ name: /^_session/ });
    await button(page, 'Link').click();
    await signIn(page, ACCOUNTS[name]);
    await page.getByText('Your account is linked').waitFor();
  }
  for (const [person, account] of Object.entries(ACCOUNTS)) {
    for (const [path, name] of Object.entries({ '/hub': 'whoami', '/all': 'hub_whoami' })) {
      const client = await connect(SDK_1, await gateway.person(person, path));
      expect(textOf(await client.callTool({ name, arguments: {} }))).toBe(account);
    }
  }
});

test('an operator removes a link in the console', async () => {
  const gateway = await startLinking({}, { pinned: false });
  await gateway.link('alice');
  const page = await open(`${gateway.url}/admin#token=${gateway.admin.otto.token}`);
  await link(page, 'Access').click();
  await link(page, 'Links').click();
  await press(page, 'Remove', 'Remove link');
  await seen(page, 'No account is linked.');
  expect(gateway.records('link').at(-1)).toMatchObject({ sub: 'alice', reason: 'by_operator' });
});
