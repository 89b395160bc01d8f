import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { scratchFolder } from '../support/servers.js';
import { ALERT_NAMES, ALERTS } from './files.js';
import { outputOf } from './programs.js';

const UP = 'up{job="gatehouse",instance="a"}';
const denied = (reason, instance = 'a') =>
  `gatehouse_decisions_total{instance="${instance}",upstream="cases",decision="denied",reason="${reason}"}`;
const upstreamErrors = (reason) => `gatehouse_upstream_errors_total{upstream="cases",reason="${reason}"}`;

/** promtool checks that `firing` are the only alerts at each minute given. Samples are a minute apart. */
function expectAlerts(series, firing) {
  const file = join(scratchFolder(), 'test.yml');
  const input_series = Object.entries({ [UP]: '1x30', ...series }).flatMap(([name, values]) =>
    values ? { series: name, values } : [],
  );
  const promql_expr_test = Object.entries(firing).map(([minute, alerts]) => ({
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: `${minute}m`,
    exp_samples: alerts.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
  }));
  const tests = [{ interval: '1m', input_series, promql_expr_test }];
  writeFileSync(file, stringify({ rule_files: [ALERTS], evaluation_interval: '1m', tests }));
  return expect(outputOf('promtool', ['test', 'rules', file])).resolves.toContain('SUCCESS');
}

const COUNTERS = [
  ['GatehouseAuditFailing', 'gatehouse_audit_failures_total'],
  ['GatehouseStoreFailing', 'gatehouse_store_errors_total'],
  ['GatehouseStoreLostData', 'gatehouse_store_losses_total'],
  ['GatehouseKeysNotFetched', 'gatehouse_key_fetches_total{issuer="acme",outcome="failure"}'],
  ['GatehouseBudgetReached', denied('budget_exhausted')],
  ['GatehouseWebhookFailing', 'gatehouse_webhook_deliveries_total{outcome="failed"}'],
  ['GatehouseUpstreamErrors', upstreamErrors('upstream_timeout')],
];

const GAUGES = [
  ['GatehouseDown', 2, UP, 1, 0],
  ['GatehouseAuditFailing', 0, 'gatehouse_audit_healthy', 1, 0],
  ['GatehouseReloadFailed', 0, 'gatehouse_config_reload_failed', 0, 1],
  ['GatehouseDefinitionDrift', 0, 'gatehouse_drifted_definitions{upstream="cases"}', 0, 2],
  ['GatehouseApprovalsWaiting', 5, 'gatehouse_pending_approvals', 0, 1],
];

test('the rules are valid, and each alert is tested here', async () => {
  await outputOf('promtool', ['check', 'rules', '--lint-fatal', ALERTS]);
  const tested = [...COUNTERS, ...GAUGES].map(([alert]) => alert);
  expect(new Set([...tested, 'GatehouseManyRefusals'])).toEqual(new Set(ALERT_NAMES));
});

test.each(COUNTERS)('%s fires when its counter first appears at 1, and again at 2', (alert, series) =>
  expectAlerts({ [series]: '_x10 1x9 2x10' }, { 9: [], 10: [alert], 16: [], 20: [alert], 26: [] }),
);

test.each(COUNTERS)('%s fires when its counter leaves 0, and not when a restart resets it', (alert, series) =>
  expectAlerts({ [series]: '0x9 1x9 0x10' }, { 0: [], 9: [], 10: [alert], 16: [], 21: [] }),
);

test.each(GAUGES)('%s fires after %i minutes, until its cause is gone', (alert, wait, series, good, bad) =>
  expectAlerts(
    { [series]: `${good}x9 ${bad}x9 ${good}x10` },
    { [9 + wait]: [], [10 + wait]: [alert], 19: [alert], 20: [] },
  ),
);

test('GatehouseDown fires when there is no target at all', () =>
  expectAlerts({ [UP]: undefined, other: '1x5' }, { 3: ['GatehouseDown'] }));

test('GatehouseManyRefusals adds up reasons and replicas, from their first burst', () =>
  expectAlerts(
    { [denied('policy_denied')]: '_x10 19x20', [denied('tool_denied', 'b')]: '_x12 1x18' },
    { 11: [], 12: ['GatehouseManyRefusals'], 18: [] },
  ));

test('ordinary traffic raises nothing', () =>
  expectAlerts(
    {
      'gatehouse_decisions_total{decision="allowed",reason="none"}': '1+500x20',
      [denied('missing_token')]: '1+50x20',
      [denied('approval_pending')]: '1+50x20',
      [denied('policy_denied')]: '1+2x20',
      [upstreamErrors('upstream_refused')]: '1+1x20',
      'gatehouse_key_fetches_total{outcome="success"}': '1+1x20',
      'gatehouse_webhook_deliveries_total{outcome="delivered"}': '1+1x20',
    },
    { 0: [], 4: [], 20: [] },
  ));
