import { copyFileSync } from 'node:fs';
import { checkStore } from '../../src/store/check.ts';
import { storeOptions } from '../../src/store/options.ts';
import { sqlitePath } from '../../src/store/sqlite.ts';
import { afterTheCopy, beforeTheCopy, startRestartable } from './world.js';

export const check = ({ dataDir }) => checkStore(storeOptions.parse({}), dataDir);

export async function startWithCopy() {
  const first = await startRestartable();
  const path = sqlitePath(first.dataDir);
  await beforeTheCopy(first);
  const gateway = await first.restart(() => copyFileSync(path, `${path}.copy`));
  await afterTheCopy(gateway);
  return { gateway, path };
}
