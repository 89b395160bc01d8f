import { copyFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { reasonOf } from '../support/caller.js';
import { serveGateway, start } from '../support/cli.js';
import { freePort, listen, scratchFolder } from '../support/servers.js';
import { ALERTS, COMPOSE, DASHBOARD, read, RULES } from './files.js';

const PANELS = JSON.parse(read(DASHBOARD)).panels;
const asGrafanaSends = (expr) =>
  expr.replaceAll('$__rate_interval', '1m').replaceAll(/\$(namespace|upstream)/g, '.*');

/** Prometheus on Compose's own config, but quicker and with another target. Gives a way to ask its API. */
async function startPrometheus(opsUrl) {
  const cwd = scratchFolder();
  const config = parse(read(COMPOSE, 'prometheus.yml'));
  config.global = { scrape_interval: '1s', evaluation_interval: '1s' };
  config.scrape_configs[0].static_configs[0].targets = [new URL(opsUrl).host];
  writeFileSync(join(cwd, 'prometheus.yml'), stringify(config));
  copyFileSync(ALERTS, join(cwd, 'alerts.yml'));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    '--config.file=prometheus.yml',
    '--storage.tsdb.path=data',
    `--web.listen-address=${address}`,
  ];
  await start('prometheus', flags, { cwd }).until(/Server is ready/);
  return async (path, query) => {
    const answer = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(query)}`)
    ).json();
    if (answer.status !== 'success') throw new Error(`${answer.error} in ${query?.query}`);
    return answer.data;
  };
}

/** A gateway that has met one of each thing that a counter counts. */
async function troubledGateway() {
  const broken = await listen(createServer((_, response) => response.writeHead(400).end()));
  const gateway = await serveGateway(({ issuer }) => ({
    issuers: [{ issuer: issuer.url }, { issuer: broken }],
    rules: [{ match: { issuer: issuer.url, sub: 'alice' }, role: 'editor' }],
    approvals: { wait: '0s', webhook: { url: broken } },
    guards: [
      { name: 'once', budgets: [{ calls: 1, per: 'session', tools: 'update_case' }] },
      { name: 'held', requireApproval: 'delete_case', approvers: 'self' },
    ],
    admin: { clients: 'console' },
  }));
  const { alice, upstream } = gateway;
  await alice.call('update_case', { id: 1 });
  expect(reasonOf(await alice.call('update_case', { id: 1 }))).toBe('budget_exhausted');
  expect(reasonOf(await alice.call('delete_case', { id: 1 }))).toBe('approval_pending');
  for (let count = 0; count < 20; count++) await alice.call('undeclared', {});
  upstream.answer = ({ response }) => response.destroy();
  expect((await alice.call('list_cases', {})).status).toBe(502);
  return gateway;
}

test('a real Prometheus answers every panel and raises the alerts', { timeout: 90_000 }, async () => {
  const ask = await startPrometheus((await troubledGateway()).opsUrl);
  const found = async (query) => (await ask('query', { query })).result;
  const patiently = { timeout: 30_000, interval: 250 };

  const firing = async () =>
    (await found('ALERTS{alertstate="firing"}')).map(({ metric }) => metric.alertname);
  await expect
    .poll(async () => (await firing()).sort(), patiently)
    .toEqual([
      'GatehouseBudgetReached',
      'GatehouseKeysNotFetched',
      'GatehouseManyRefusals',
      'GatehouseUpstreamErrors',
      'GatehouseWebhookFailing',
    ]);

  const queries = PANELS.flatMap(({ targets }) => targets.map(({ expr }) => asGrafanaSends(expr)));
  for (const query of queries) await expect.poll(() => found(query), patiently).not.toEqual([]);

  const rules = (await ask('rules')).groups.flatMap((group) => group.rules);
  expect(rules.map(({ health }) => health)).toEqual(RULES.map(() => 'ok'));
  const used = new Set(RULES.flatMap(({ expr }) => expr.match(/gatehouse[_:][\w:]+/g) ?? []));
  expect(await ask('label/__name__/values')).toEqual(expect.arrayContaining([...used]));
});
