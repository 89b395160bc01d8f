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
  const { store, problem, warnings } = await checkStore(config.store, config.dataDir);
  const fix =
    config.store.redis === undefined
      ? 'Let this user write to dataDir.'
      : "Check that Redis runs, and store.redis's address and password.";
  const findings = [
    problem ? failed('store', `${store}: ${problem}`, 'a write that succeeds', fix) : passed('store', store),
    ...warnings.map((warning) => warned('durability', store, 'state that is never lost', warning)),
    checkAudit(config),
  ];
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
