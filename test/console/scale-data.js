import { randomBytes, randomUUID } from 'node:crypto';
import { loadConfig } from '../../dist/config/load.js';
import { keyringOf } from '../../dist/config/secret.js';
import { openStore } from '../../dist/store/open.js';
import { Journal } from '../../dist/store/recovery/journal.js';
import { Supervisor } from '../../dist/supervision/supervisor.js';
import { Metrics } from '../../dist/telemetry/metrics.js';

const [RUNS, CALLS, PEOPLE, TOOLS, ROLES] = [10_000, 1_000_000, 500, 5000, 20];
const FLUSHES = 1000;
const listOf = (length, make) => Array.from({ length }, (_, index) => make(index));

export const quiet = { debug() {}, info() {}, warn() {}, error: console.error };

export const configFor = ({ issuer, dataDir, port }) => ({
  publicUrl: `http://127.0.0.1:${port}`,
  limits: { values: 1_000_000 },
  listen: { port },
  ops: { port: 0 },
  dataDir,
  secret: randomBytes(32).toString('hex'),
  admin: { clients: 'console' },
  approvals: { wait: '0s', maxPending: 200 },
  issuers: [{ issuer, jwksUri: issuer }],
  roles: { admin: '*', ...Object.fromEntries(listOf(ROLES, (n) => [`role${n}`, `p${n}`])) },
  rules: [{ match: { sub: ['root', 'caller'] }, role: 'admin' }],
  upstreams: {
    cases: {
      // No call is forwarded: each is held, and none approved.
      url: issuer,
      tools: {
        held: { permission: 'p0', approval: true },
        ...Object.fromEntries(listOf(TOOLS, (n) => [`tool_${n}`, `p${n % ROLES}`])),
      },
    },
  },
});

/** Shows a supervisor the calls of 1000 busy seconds, as the gate would. It gives the run with the most. */
export async function fill(input) {
  const { config } = loadConfig(input);
  let now = Date.now() - FLUSHES * 1000;
  const basics = { clock: () => now, log: quiet };
  const store = await openStore(config.store, { ...basics, dataDir: config.dataDir });
  const audit = { async append() {}, async require() {} };
  const supervisor = new Supervisor(config, {
    ...basics,
    store,
    journal: new Journal(config.dataDir, basics.clock, config.store.timeout),
    audit,
    meter: new Metrics(),
    keyring: keyringOf(config),
  });
  await supervisor.start();

  const [{ issuer }] = config.issuers;
  const callers = listOf(PEOPLE, (n) => ({
    principal: { issuer, sub: `user${n}`, email: `user${n}@acme.test`, client: 'agent' },
    upstream: 'cases',
  }));
  const open = (n) => ({
    ...callers[n % PEOPLE],
    session: supervisor.open(callers[n % PEOPLE], `session ${n}`),
  });
  const busiest = open(0);
  for (let second = 0; second < FLUSHES; second++, now += 1000) {
    const fresh = listOf(RUNS / FLUSHES, (n) => open((second * RUNS) / FLUSHES + n));
    const active = [busiest, ...fresh];
    for (const each of active) await supervisor.touchRun(each, each.session);
    for (let n = 0; n < CALLS / FLUSHES; n++) {
      const { principal, upstream, session } = active[n % active.length];
      const outcome =
        n % 5 === 0 ? { event: 'denied', reason: 'policy_denied' } : { event: 'success', durationMs: 12 };
      supervisor.recordCall({
        ...outcome,
        ...principal,
        upstream,
        run: session.run,
        callId: randomUUID(),
        capability: `tool_${n}`,
      });
    }
    const obligations = { budgets: [], approvers: [], marks: ['private'] };
    await supervisor.charge({
      ...fresh[0],
      run: fresh[0].session.run,
      capability: { kind: 'tool', name: 'tool_1' },
      obligations,
    });
    for (const each of fresh.slice(5)) supervisor.close(each, each.session);
    await supervisor.flush();
  }
  await supervisor.shutDown();
  await store.close();
  return busiest.session.run;
}
