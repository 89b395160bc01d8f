import { join } from 'node:path';
import { auditFiles, auditFolder } from '../audit/files.ts';
import { whyUnreadable } from '../yaml/file.ts';

/** The audit files that were named, or else those in `dataDir`. */
export function auditPaths(given: string[], dataDir: string): string[] {
  if (given.length > 0) return given;
  const folder = auditFolder(dataDir);
  const names = auditFiles(dataDir);
  if (names.length === 0)
    throw new Error(`There are no audit files in ${folder}. Serve some calls first, or name the files.`);
  return names.map((name) => join(folder, name));
}

export const cannotRead = (path: string, error: unknown) =>
  new Error(`Cannot read ${path}: ${whyUnreadable(error)}.`);
