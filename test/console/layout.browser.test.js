import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ADMIN } from '../support/admin.js';
import { startDrifted } from '../admin/drifted.js';
import { button, gone, seen, useBrowser, visit } from './browser.js';
import { reachable } from './provider.js';

const open = useBrowser();
const SCREENS = { laptop: { width: 1366, height: 768 }, phone: { width: 360, height: 740 } };
/** A folder for a picture of each page, light and dark. */
const { SCREENSHOTS } = process.env;

const teams = Array.from({ length: 24 }, (_, at) => `support-team-${at}`);
const roles = {
  ...ADMIN.roles,
  ...Object.fromEntries(teams.map((team, at) => [team, [`area${at % 7}:use`]])),
};
const many = Array.from({ length: 298 }, (_, at) => [
  `export_customer_account_records_for_region_${at}`,
  `area${at % 7}:use`,
]);
const tools = {
  update_case: { permission: 'cases:write', approval: true },
  'list_*': 'cases:read',
  ...Object.fromEntries(many),
};
const guards = [{ name: 'daily', match: { client: 'agent' }, budgets: [{ calls: 200, per: '1d' }] }];

test(
  'with 30 roles and 300 capabilities, every page fits a laptop and a phone',
  { timeout: 120_000 },
  async () => {
    const cases = { tools, onDrift: 'show-pinned' };
    const gateway = await startDrifted({
      ...(await reachable()),
      roles,
      guards,
      cases,
      approvals: { wait: '0s' },
    });
    for (const caller of [gateway.bob, gateway.alice]) await caller.read('cases://all');
    await gateway.bob.call('update_case');
    await gateway.alice.call('update_case', {
      id: 'C-1042',
      status: 'closed',
      assignee: 'dana\u200B@acme.test',
    });
    await gateway.admin.otto.control('bob', { match: { email: 'bob@acme.test' }, paused: true });
    const [run] = await gateway.admin.vera.waitFor('/runs?search=alice');
    const places = {
      approvals: 'Updates a case.',
      runs: 'alice@acme.test',
      [`runs/${run.id}`]: 'It waits for approval',
      decisions: 'No role of theirs',
      people: 'alice@acme.test',
      [`people/${run.person}`]: 'Grants editor',
      upstreams: 'Does something else.',
      'access/controls': 'Paused',
      [`access/explain?caller=${run.caller}&capability=update_case`]: 'Held for approval',
      access: 'region_0',
    };

    for (const [screen, viewport] of Object.entries(SCREENS)) {
      const page = await open(`${gateway.url}/admin#token=${gateway.admin.root.token}`, { viewport });
      await button(page, 'Sign out').waitFor();
      if (SCREENSHOTS) await gone(page, 'You are signed in');
      for (const [at, [place, text]] of Object.entries(places).entries()) {
        await visit(page, place);
        await seen(page.locator('main'), text);
        expect(await page.evaluate('document.documentElement.scrollWidth'), place).toBeLessThanOrEqual(
          viewport.width,
        );
        for (const colorScheme of SCREENSHOTS ? ['light', 'dark'] : []) {
          await page.waitForTimeout(at === 0 ? 700 : 0);
          await page.emulateMedia({ colorScheme });
          await page.screenshot({ path: join(SCREENSHOTS, `${screen}-${colorScheme}-${at}.png`) });
        }
      }
      const matrix = page.getByRole('region', { name: 'Roles against' });
      expect(await matrix.evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);
      await page
        .getByLabel('Role', { exact: false })
        .and(page.getByRole('combobox'))
        .selectOption('support-team-3');
      await seen(page, '43 declared');
      if (screen !== 'laptop') continue;
      const { y } = await page.getByRole('columnheader').last().boundingBox();
      await matrix.evaluate((box) => box.scrollTo(0, 9999));
      expect((await page.getByRole('columnheader').last().boundingBox()).y).toBeCloseTo(y, -1);
    }
  },
);
