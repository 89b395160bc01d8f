import { accessSync, constants, existsSync, statfsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { auditFolder } from '../../audit/files.ts';
import type { Config } from '../../config/schema.ts';
import { describeError } from '../../core/log.ts';
import { checkStore } from '../../store/check.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

const MIB = 2 ** 20;

/** The checks take no lock and leave nothing behind, so a server may be running. */
export async function checkStorage(config: Config): Promise<Section[]> {
  const { store, problem, warnings, rolledBack, lastLoss } = await checkStore(config.store, config.dataDir);
  const fix =
    config.store.redis === undefined
      ? 'Let this user write to dataDir, unless the message names another remedy.'
      : "Check that Redis runs and has free memory, and store.redis's address and password.";
  const findings = [
    problem ? failed('store', `${store}: ${problem}`, 'a write that succeeds', fix) : passed('store', store),
    ...warnings.map((warning) => warned('durability', store, 'state that is never lost', warning)),
    checkAudit(config),
  ];
  const whole = 'every change that the store acknowledged';
  if (rolledBack) {
    const restore =
      'Start the gateway, which restores controls and marks from its journal. Budgets may start again.';
    findings.push(failed('state', `${store} lacks changes that this gateway made`, whole, restore));
  } else if (lastLoss) {
    const seen = `at ${new Date(lastLoss.at).toISOString()}, ${lastLoss.detail}`;
    findings.push(
      warned('state', seen, whole, 'Find out why the store lost data. This warning lasts a day.'),
    );
  }
  return [{ subject: 'storage', findings }];
}

function checkAudit({ audit, dataDir }: Config): Finding {
  if (audit.sink === 'stdout') return passed('audit', 'to stdout');
  const folder = auditFolder(dataDir);
  try {
    let nearest = folder;
    while (!existsSync(nearest)) nearest = dirname(nearest);
    if (!statSync(nearest).isDirectory()) throw new Error(`${nearest} is not a folder`);
    accessSync(nearest, constants.W_OK | constants.X_OK);
    const { bavail, bsize } = statfsSync(nearest);
    const seen = `${folder}, with ${Math.floor((bavail * bsize) / MIB).toLocaleString('en')} MiB free`;
    if (bavail * bsize >= audit.rotateAt) return passed('audit', seen);
    const fix = 'Archive old audit files. Calls are refused once the disk is full.';
    return warned('audit', seen, 'room for one more audit file', fix);
  } catch (error) {
    const fix = 'Let this user write there, or set another dataDir.';
    return failed('audit', describeError(error), `a writable folder at ${folder}`, fix);
  }
}
