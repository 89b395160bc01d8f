import { expect, test } from 'vitest';
import { PEOPLE } from '../support/gateway.js';
import { button, seen, startConsole, useBrowser } from './browser.js';

const open = useBrowser();
const HELD = {
  approvals: { wait: '0s' },
  cases: { tools: { 'delete_*': { permission: 'cases:write', approval: true } } },
};

/** Runs in the page. Gives the first characters of an element as the eye meets them. */
function asDrawn(element) {
  const { ownerDocument } = element;
  const texts = ownerDocument.createTreeWalker(element, 4);
  const range = ownerDocument.createRange();
  const drawn = [];
  while (texts.nextNode()) {
    const node = texts.currentNode;
    for (let at = 0; at < node.length && drawn.length < 60; at++) {
      range.setStart(node, at);
      range.setEnd(node, at + 1);
      const { left, top } = range.getBoundingClientRect();
      if (node.data[at].trim()) drawn.push({ left, top, character: node.data[at] });
    }
  }
  drawn.sort((one, other) =>
    Math.abs(one.top - other.top) > 8 ? one.top - other.top : one.left - other.left,
  );
  return drawn.map(({ character }) => character).join('');
}

test('right-to-left letters reorder nothing in arguments, names or callers', async () => {
  const gateway = await startConsole(HELD);
  const caller = await gateway.as({ ...PEOPLE.alice, client_id: 'א 1 - 2' });
  const args = { path: '/srv/א/../ב/x', range: 'א 100 - 900' };
  await caller.call('delete_א_1_ב', args);
  await gateway.alice.call('delete_case', { ...args, z: 'z'.repeat(50_001) });
  const page = await open(gateway.linkFor('lena'), { viewport: { width: 1000, height: 1100 } });
  await button(page, 'Approve').nth(1).waitFor();

  const stored = '{"path":"/srv/א/../ב/x","range":"א100-900"';
  for (const index of [0, 1])
    expect(await page.getByLabel('Arguments').nth(index).evaluate(asDrawn)).toContain(stored);
  expect(await page.locator('article h2').first().evaluate(asDrawn)).toBe('delete_א_1_ב');
  expect(await page.getByText('א 1 - 2').evaluate(asDrawn)).toBe('א1-2');
  expect(await page.getByText('right-to-left script').count()).toBe(2);
});

test('a link says whom it signed in, and an empty stretch of a search leads on', async () => {
  const gateway = await startConsole(HELD);
  const page = await open(gateway.linkFor('vera'));
  await seen(page, 'You are signed in as vera@acme.test.');
  await page.route('**/api/decisions', (route) => route.fulfill({ json: { items: [], nextCursor: 'z' } }));
  await gateway.bob.call('older_call');
  await page.goto(`${gateway.url}/admin#/decisions`);
  await seen(page, 'Nothing on this page');
  await button(page, 'Next').click();
  await page.getByText('older_call').waitFor();
  expect(await page.getByText('Nothing on this page').count()).toBe(0);
});

test('a held call shows the _meta that its approval covers', async () => {
  const gateway = await startConsole(HELD);
  await gateway.alice.ask('tools/call', {
    name: 'delete_case',
    _meta: { tenant: 'A\u202e', progressToken: 1 },
  });
  const page = await open(gateway.linkFor('lena'));
  expect(await page.getByLabel('Metadata').textContent()).toMatch(/^\{\n {2}"tenant": "A\\u202e"\n\}$/i);
  await page.getByText('direction-changing characters').waitFor();
});
