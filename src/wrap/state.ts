import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { auditFiles } from '../audit/files.ts';
import { auditOptions } from '../audit/options.ts';
import { AuditTrail } from '../audit/trail.ts';
import type { TrailServices } from '../audit/trail.ts';
import { generateSecretIfNeeded, keyringOf } from '../config/secret.ts';
import { SECOND } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import { tryLockDataDir } from '../store/data-lock.ts';
import { openStore } from '../store/open.ts';
import { storeOptions } from '../store/options.ts';
import { Journal } from '../store/recovery/journal.ts';
import { lossReporter } from '../store/recovery/loss.ts';
import type { LossServices } from '../store/recovery/loss.ts';

type StateServices = Omit<TrailServices & LossServices, 'keyring' | 'audit'>;

const STORE = storeOptions.parse({});
const SETUP_WAIT = 10 * SECOND;
const SETUP_POLL_MS = 5;
const PRUNED_AT_START = 1000;

/** XDG Base Directory Specification: a path that is not absolute is ignored. */
function stateFolder(): string {
  const given = process.env.XDG_STATE_HOME ?? '';
  return join(isAbsolute(given) ? given : join(homedir(), '.local', 'state'), 'gatehouse');
}

/** Opens the store that a user's wraps share, and a data folder for this one alone. */
export async function openState(name: string, services: StateServices, stack: AsyncDisposableStack) {
  const folder = stateFolder();
  try {
    const store = await openSharedStore(folder, services);
    stack.defer(() => store.close());
    const dataDir = claimFolder(folder, name, stack);
    generateSecretIfNeeded({ dataDir }, auditFiles(dataDir).length > 0);
    const keyring = keyringOf({ dataDir });
    const audit = await AuditTrail.open(dataDir, auditOptions.parse({}), { ...services, keyring });
    stack.defer(() => audit.close());

    // The store does not wait for the disk, so after a power cut only the journal may have the latest marks.
    const journal = new Journal(dataDir, services.clock, STORE.timeout);
    await Promise.all([
      store.prune(PRUNED_AT_START),
      ...journal.redos().map((steps) => store.transact(steps)),
    ]);
    const reportLoss = lossReporter({ ...services, audit }, Promise.resolve(store));
    return { store, keyring, audit, journal, reportLoss };
  } catch (error) {
    throw new Error(
      `The state in ${folder} cannot be opened (${describeError(error)}). XDG_STATE_HOME moves it.`,
    );
  }
}

/** A client starts all of its wraps at once, and SQLite lets only one of them set up a new database. */
async function openSharedStore(dataDir: string, services: StateServices) {
  const deadline = performance.now() + SETUP_WAIT;
  for (; performance.now() < deadline; await sleep(SETUP_POLL_MS)) {
    using lock = tryLockDataDir(dataDir);
    if (lock) return await openStore(STORE, { ...services, dataDir });
  }
  throw new Error('another process keeps it locked');
}

/** The first folder of this name that no running wrap holds. A restart thus goes on with the same chain. */
function claimFolder(root: string, name: string, stack: AsyncDisposableStack): string {
  const slug = name.toLowerCase().replaceAll(/[^\p{L}\p{N}]+/gu, '-');
  for (let number = 1; ; number++) {
    const folder = join(root, 'wraps', `${slug}.${number}`);
    if (stack.use(tryLockDataDir(folder))) return folder;
  }
}
