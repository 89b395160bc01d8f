import { expect, test } from 'vitest';
import { link, press, seen, startConsole, useBrowser, visit } from '../console/browser.js';
import { behindOneUrl, startMember, textOf, tool } from './world.js';

const open = useBrowser();

test('the console shows the name that a client called, and explains a refusal by it', async () => {
  const files = await startMember('files', { tools: [tool('erase')] });
  const tools = { erase: { permission: 'cases:write', approval: true } };
  const gateway = await startConsole(behindOneUrl({ files: { url: files.url, path: false, tools } }));
  const erasing = (await gateway.alice.inSession()).call('files_erase');
  const page = await open(gateway.linkFor('root'));
  await seen(page, 'as files_erase through all');
  await press(page, 'Approve');
  expect(textOf(await erasing)).toBe('files erase');

  await (await gateway.bob.inSession()).call('files_erase');
  await visit(page, 'decisions');
  await seen(page.locator('tr.refused'), 'as files_erase through all');
  await link(page, 'Explain').click();
  await seen(page, 'On all, this is erase of files.');
  expect(await page.getByLabel('Capability').inputValue()).toBe('files_erase');
  expect(files.got('tools/call')).toHaveLength(1);
});
