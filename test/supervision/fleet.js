import { randomUUID } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { Keyring } from '../../src/core/keyring.ts';
import { createPrincipal } from '../../src/core/principal.ts';
import { Journal } from '../../src/store/recovery/journal.ts';
import { supervisionShape } from '../../src/supervision/options.ts';
import { Supervisor } from '../../src/supervision/supervisor.ts';
import { scratchFolder } from '../support/servers.js';

export function person(sub, permissions = [], fields = {}) {
  const actor = { issuer: 'https://auth.test', sub, email: `${sub}@acme.test`, client: 'agent', ...fields };
  const identity = { ...actor, claims: { permissions } };
  return { ...createPrincipal({ ...actor, roles: [], scopes: [], permissions }), identity };
}

export const alice = person('alice');
export const bob = person('bob');
export const lead = person('lead', ['gatehouse:approve'], { client: 'console' });
export const caller = { principal: alice, upstream: 'cases' };
export const HELD = { approvers: [['gatehouse:approve']] };

export const settings = (given) => z.object(supervisionShape).parse(given);
export const budget = (calls, per, tools) => ({ key: `b ${tools}`, guard: 'bots', calls, per, tools });
export const times = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));
export const outcome = (result) => result.reason ?? 'charged';
export const termsOf = (obligations) => ({ budgets: [], marks: [], approvers: [], ...obligations });

let nextRequestId = 0;

/** Charges a call as the gate would. */
export async function charge(supervisor, obligations, { session, signal, onHold, ...fields } = {}) {
  const call = {
    ...caller,
    callId: randomUUID(),
    requestId: nextRequestId++,
    capability: { kind: 'tool', name: 'delete_case' },
    args: { id: 1 },
    obligations: termsOf(obligations),
    hold() {
      onHold?.();
      return signal ?? new AbortController().signal;
    },
    review: async () => call.obligations,
    ...fields,
  };
  call.run ??= await supervisor.touchRun(call, session);
  return supervisor.charge(call);
}

/** Starts a call and resolves once it waits for a person. */
export async function hold(supervisor, obligations = HELD, fields = {}) {
  let result;
  await new Promise((onHold, reject) => {
    result = charge(supervisor, obligations, { ...fields, onHold });
    void result.then((early) => reject(new Error(`the call was not held: ${outcome(early)}`)));
  });
  return { result };
}

export async function pending(supervisor, viewer = lead) {
  return (await supervisor.operator.listApprovals(viewer)).items;
}

export async function decide(supervisor, decision, { by = lead, reason } = {}) {
  const [{ id, digest }] = await pending(supervisor, by);
  expect(await supervisor.operator.decide(id, { decision, digest, reason }, by)).toBe('decided');
}

/** Supervisors that share a place for state and an audit trail. */
export function createFleet(place, options = {}, services = {}) {
  const fleet = {
    place,
    trail: [],
    auditIsDown: false,
    entries: (event) => fleet.trail.filter((entry) => entry.event === event),
    async start(dataDir = scratchFolder()) {
      const journal = new Journal(dataDir, place.clock, place.options.timeout);
      onTestFinished(() => journal.sync());
      const store = await place.open();
      const supervisor = new Supervisor(settings(options), { ...shared, store, journal, ...services });
      onTestFinished(() => supervisor.shutDown());
      await supervisor.start();
      return Object.assign(supervisor, { store, dataDir });
    },
    async restart(supervisor) {
      // With its store closed first it can save nothing more, as in a crash.
      await supervisor.store.close();
      await supervisor.shutDown();
      return fleet.start(supervisor.dataDir);
    },
    /** Two replicas on Redis. SQLite has one owner, which then plays both. */
    async pair() {
      const first = await fleet.start();
      return [first, place.options.redis ? await fleet.start() : first];
    },
  };
  const append = async (entry) => void fleet.trail.push(entry);
  const shared = {
    clock: place.clock,
    log: place.log,
    reportLoss: (reason) => expect.unreachable(reason),
    keyring: new Keyring(['a secret for the tests of supervision']),
    audit: {
      append,
      require: (entry) => (fleet.auditIsDown ? Promise.reject(new Error('full')) : append(entry)),
    },
    meter: { storeError() {}, approval() {}, run() {}, webhook() {} },
    policy: { rulesFor: () => 'unchanged', permissionsOf: ({ claims }) => claims.permissions },
    endUpstreamSession: async () => {},
  };
  return fleet;
}

export async function everythingIn(store) {
  return JSON.stringify(await store.list({ prefix: '', limit: 10_000 }));
}
