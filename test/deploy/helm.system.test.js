import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { keepFixedSettings } from '../../src/app/restart-keys.ts';
import { auditOptions } from '../../src/audit/options.ts';
import { configSchema } from '../../src/config/schema.ts';
import { limitOptions } from '../../src/gate/options.ts';
import { runCli, writeConfig } from '../support/cli.js';
import { baseConfig, surroundings } from '../support/gateway.js';
import { scratchFolder } from '../support/servers.js';
import { ALERTS, CHART, DASHBOARD, read, ROOT } from './files.js';
import { outputOf } from './programs.js';

const GUIDE = read(ROOT, 'docs/deployment.md');
const chapter = GUIDE.slice(GUIDE.indexOf('## Kubernetes'));
/** The config and the values that the guide shows. */
const CONFIG = /```yaml\n(.*?)```/s.exec(chapter)[1];
const VALUES = parse(/```yml\n(.*?)```/s.exec(chapter)[1]);
const configWith = (changes) => stringify({ ...parse(CONFIG), ...changes });

function helm(command, { config = CONFIG, lock, ...values } = {}) {
  const folder = scratchFolder();
  const files = { config, lock, values: JSON.stringify({ ...VALUES, ...values }) };
  const flags = Object.entries(files).flatMap(([name, text]) => {
    if (!text) return [];
    const path = join(folder, name);
    writeFileSync(path, text);
    return name === 'values' ? ['--values', path] : ['--set-file', `${name}=${path}`];
  });
  const env = { KUBECONFIG: join(folder, 'no-cluster') };
  return outputOf('helm', [...command, CHART, '--namespace', 'edge', ...flags], { env });
}

/** The release's objects, by kind and name. */
async function render(values) {
  const documents = parseAllDocuments(await helm(['template', 'gatehouse'], values), { version: '1.1' });
  expect(documents.flatMap(({ errors }) => errors)).toEqual([]);
  const objects = documents.map((document) => document.toJS());
  return Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

const podOf = async (values) => (await render(values))['StatefulSet/gatehouse'].spec.template;

test("the chart passes helm lint, and has the package's version", async () => {
  expect(await helm(['lint', '--strict'])).toContain('0 chart(s) failed');
  expect(parse(read(CHART, 'Chart.yaml')).appVersion).toBe(JSON.parse(read(ROOT, 'package.json')).version);
});

test('the rendered config passes gatehouse check', async () => {
  const { issuers, upstreams } = baseConfig(await surroundings());
  const cases = { ...parse(CONFIG).upstreams.cases, url: upstreams.cases.url };
  const { data } = (await render({ config: configWith({ issuers, upstreams: { cases } }) }))[
    'ConfigMap/gatehouse'
  ];
  const env = { GATEHOUSE_SECRET: 's'.repeat(32), REDIS_URL: 'redis://127.0.0.1:0' };
  const checked = await runCli(['check', '--json', '--config', writeConfig(data['gatehouse.yaml'])], { env });
  expect(JSON.parse(checked.stdout)).toMatchObject({ ok: true });
});

test('the config and the lock file reach the pod byte for byte', async () => {
  const config = `\uFEFF${CONFIG}# no, 012, <é> {{ .Values }} \n\n`.replaceAll('\n', '\r\n');
  const lock = '  version: 1\n';
  const { data } = (await render({ config, lock }))['ConfigMap/gatehouse'];
  expect(data).toEqual({ 'gatehouse.yaml': config, 'gatehouse.lock': lock });
});

test('replicas are confined, and each has a volume of its own', async () => {
  const release = await render();
  const { replicas, template, volumeClaimTemplates, serviceName } = release['StatefulSet/gatehouse'].spec;
  const [container] = template.spec.containers;
  expect(replicas).toBe(2);
  expect(template.spec).toMatchObject({
    automountServiceAccountToken: false,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
  });
  expect(container).toMatchObject({
    envFrom: [{ secretRef: { name: VALUES.existingSecret } }],
    readinessProbe: { httpGet: { path: '/readyz', port: 'ops' } },
    livenessProbe: { httpGet: { path: '/healthz', port: 'ops' } },
    securityContext: { readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  });
  expect(container.volumeMounts.filter(({ subPath, readOnly }) => subPath || !readOnly)).toEqual([
    { name: volumeClaimTemplates[0].metadata.name, mountPath: parse(CONFIG).dataDir },
  ]);
  expect(release['PodDisruptionBudget/gatehouse'].spec.selector.matchLabels).toEqual(
    template.metadata.labels,
  );
  expect(release[`Service/${serviceName}`].spec.selector).toEqual(template.metadata.labels);
  expect(release['Service/gatehouse'].spec.ports.map(({ targetPort }) => targetPort)).toEqual(['public']);
});

test.each([
  { shutdownDelay: '10s' },
  { shutdownDelay: '0s', shutdownTimeout: '1.5 m' },
  { shutdownDelay: '500ms', shutdownTimeout: '1h' },
])('the grace period covers %o', async (limits) => {
  const { shutdownDelay, shutdownTimeout } = limitOptions.parse(limits);
  const { spec } = await podOf({ config: configWith({ limits }) });
  expect(spec.terminationGracePeriodSeconds).toBe(Math.ceil((shutdownDelay + shutdownTimeout) / 1000) + 10);
});

test('a change of policy leaves the pods running, and one that needs a restart replaces them', async () => {
  const before = await podOf();
  expect(await podOf({ config: configWith({ rules: [] }), lock: 'version: 1' })).toEqual(before);
  for (const change of [{ secret: ['${NEW}', '${OLD}'] }, { audit: { sync: false } }])
    expect(await podOf({ config: configWith(change) })).not.toEqual(before);
});

test('the chart knows every setting that needs a restart', () => {
  const allOf = ({ shape }, value) => Object.fromEntries(Object.keys(shape).map((key) => [key, value]));
  const [running, next] = [1, 2].map((value) => ({
    ...allOf(configSchema, value),
    audit: allOf(auditOptions, value),
    limits: allOf(limitOptions, value),
  }));
  const [, checksum] = read(CHART, 'templates/_config.tpl').split('"gatehouse.startChecksum"');
  const keys = keepFixedSettings(running, next).needRestart.map((name) => name.split('.').at(-1));
  expect([...checksum.matchAll(/"(\w+)"/g)].map(([, key]) => key).sort()).toEqual(keys.sort());
});

test("an upstream's pods admit only the proxy's, and the metrics only the monitoring", async () => {
  const release = await render();
  const [{ name, namespace, matchLabels }] = VALUES.networkPolicy.upstreams;
  const proxy = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'edge' } },
    podSelector: { matchLabels: release['StatefulSet/gatehouse'].spec.template.metadata.labels },
  };
  expect(release[`NetworkPolicy/gatehouse-to-${name}`]).toMatchObject({
    metadata: { namespace },
    spec: { podSelector: { matchLabels }, policyTypes: ['Ingress'], ingress: [{ from: [proxy] }] },
  });
  const closed = await render({ networkPolicy: { monitoring: [] } });
  expect(closed['NetworkPolicy/gatehouse'].spec.ingress).toEqual([{ ports: [{ port: 'public' }] }]);
});

test('the monitoring objects carry the same rules and dashboard that Compose mounts', async () => {
  const release = await render();
  const { jobLabel, selector } = release['ServiceMonitor/gatehouse'].spec;
  expect(release['Service/gatehouse-ops'].metadata.labels).toMatchObject({
    ...selector.matchLabels,
    [jobLabel]: 'gatehouse',
  });
  expect(release['PrometheusRule/gatehouse'].spec).toEqual(parse(read(ALERTS)));
  expect(release['ConfigMap/gatehouse-dashboard'].data['gatehouse.json']).toBe(read(DASHBOARD));
});

const withCommand = (process) => configWith({ upstreams: { memory: { command: ['memory'], process } } });

test('commands get a volume apart from the audit trail', async () => {
  const root = '/var/lib/gatehouse-homes';
  const release = await render({ config: withCommand({ root }), persistence: { homesSize: '2Gi' } });
  const { template, volumeClaimTemplates } = release['StatefulSet/gatehouse'].spec;
  expect(template.spec.containers[0].volumeMounts).toContainEqual({ name: 'homes', mountPath: root });
  const sizes = volumeClaimTemplates.map(({ metadata, spec }) => [
    metadata.name,
    spec.resources.requests.storage,
  ]);
  expect(Object.fromEntries(sizes)).toEqual({ data: '10Gi', homes: '2Gi' });
});

test('one replica needs neither Redis nor a disruption budget', async () => {
  const release = await render({ replicas: 1, config: configWith({ store: undefined }) });
  expect(release['PodDisruptionBudget/gatehouse']).toBeUndefined();
});

test.each([
  ['--set-file config=gatehouse.yaml', { config: '' }],
  ['not valid YAML', { config: 'a: [' }],
  ['listen: { host: 0.0.0.0 }', { config: configWith({ listen: undefined }) }],
  ['ops.port as a plain number', { config: configWith({ ops: { host: '::', port: '${PORT}' } }) }],
  ['dataDir: /var/lib/gatehouse', { config: configWith({ dataDir: undefined }) }],
  ['secret: ${GATEHOUSE_SECRET}', { config: configWith({ secret: 's'.repeat(32) }) }],
  ["store: { redis: '${REDIS_URL}' }", { config: configWith({ store: undefined }) }],
  ['shutdownDelay: 10s', { config: configWith({ limits: undefined }) }],
  ['plain durations', { config: configWith({ limits: { shutdownDelay: '${DELAY}' } }) }],
  ['persistence.homesSize', { config: withCommand() }],
  ['root: /var/lib/gatehouse-homes', { config: withCommand(), persistence: { homesSize: '1Gi' } }],
  ['existingSecret', { existingSecret: '' }],
  ['image.repository', { image: {} }],
  ['matchLabels', { networkPolicy: { upstreams: [{ name: 'cases', matchLabels: {} }] } }],
  ['upstream', { networkPolicy: { upstream: [] } }],
])('a release that cannot work is refused with: %s', async (message, values) => {
  await expect(render(values)).rejects.toThrow(message);
});
