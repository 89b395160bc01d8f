/** An upstream with linked accounts, and the same one with a fixed token. */
import { randomUUID } from 'node:crypto';
import { openStorage } from '../../src/app/storage.ts';
import { LinkRecords, serverOf } from '../../src/authorization/links/link-records.ts';
import { NO_LOG } from '../../src/cli/terminal.ts';
import { loadConfigFile } from '../../src/config/load.ts';
import { principalKey } from '../../src/core/principal.ts';
import { Metrics } from '../../src/telemetry/metrics.ts';
import { PRINCIPALS } from './callers.js';

const withAuth = (auth) => (config) => ({
  ...config,
  login: { clientId: 'gatehouse', clientSecret: randomUUID() },
  upstreams: { cases: { ...config.upstreams.cases, auth } },
});

/** Stores a link for each principal, as the link page would. */
async function linkEverybody(file) {
  const { config } = loadConfigFile(file);
  await using stack = new AsyncDisposableStack();
  const services = { clock: Date.now, storeClock: Date.now, log: NO_LOG, meter: new Metrics() };
  const storage = await openStorage(config, services, stack);
  const records = new LinkRecords({ ...services, ...storage, settings: () => ({ personKey: principalKey }) });
  const [{ issuer }] = config.issuers;
  const common = {
    upstream: 'cases',
    server: serverOf(config.upstreams.cases),
    issuer,
    scopes: [],
    linkedAt: Date.now(),
  };
  const writes = Array.from({ length: PRINCIPALS }, (_, index) => {
    const person = { issuer, sub: `user-${index}` };
    const link = { ...common, person, linkId: randomUUID(), accessToken: randomUUID() };
    return records.update(records.idOf(person, 'cases'), () => link);
  });
  await Promise.all(writes);
}

export const linkedAccounts = { configure: withAuth({ link: true }), prepare: linkEverybody };
export const fixedBearer = { configure: withAuth({ bearer: randomUUID() }) };
