import { auditFiles } from '../audit/files.ts';
import type { AuditRecord } from '../audit/record.ts';
import { AuditTrail } from '../audit/trail.ts';
import type { Config } from '../config/schema.ts';
import { generateSecretIfNeeded, keyringOf } from '../config/secret.ts';
import type { Clock } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';
import { Masker } from '../scan/masker.ts';
import { lockDataDir } from '../store/data-lock.ts';
import { openJournaledStore } from '../store/open.ts';
import { sqliteFault } from '../store/sqlite-file.ts';
import type { Metrics } from '../telemetry/metrics.ts';

interface StorageServices {
  readonly clock: Clock;
  readonly storeClock: Clock;
  readonly log: Log;
  readonly meter: Metrics;
  readonly onAudit: ((record: AuditRecord) => unknown) | undefined;
}

const DISK_FAULT = /^(ENOSPC|EDQUOT|EFBIG|EROFS|EACCES|EPERM|EIO|ENOTDIR|EEXIST)/;

/** Claims `dataDir`, and opens what is kept there: the secret, the audit trail and the store. */
export async function openStorage(config: Config, services: StorageServices, stack: AsyncDisposableStack) {
  const { dataDir } = config;
  try {
    stack.defer(lockDataDir(dataDir));
    generateSecretIfNeeded(config, auditFiles(dataDir).length > 0);
    const keyring = keyringOf(config);
    const masker = new Masker(keyring);
    const mask = (json: string) => masker.maskJsonText(json);
    const audit = await AuditTrail.open(dataDir, config.audit, { ...services, keyring, mask });
    stack.defer(() => audit.close());
    const state = await openJournaledStore(
      config.store,
      { ...services, clock: services.storeClock, audit, dataDir },
      stack,
    );
    return { keyring, masker, audit, ...state };
  } catch (error) {
    if (!isDiskFault(error)) throw error;
    throw new Error(
      `dataDir ${dataDir} cannot be written (${describeError(error)}). Give it free space and write access, or set another dataDir.`,
    );
  }
}

function isDiskFault(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { code = '', cause } = error as NodeJS.ErrnoException;
  return DISK_FAULT.test(code) || sqliteFault(error) === 'disk' || isDiskFault(cause);
}
