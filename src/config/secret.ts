import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Keyring } from '../core/keyring.ts';
import type { Config } from './schema.ts';

type SecretOptions = Pick<Config, 'secret' | 'dataDir'>;

const secretFile = (dataDir: string) => join(dataDir, 'secret');

/** Writes a new secret, if there is none. The caller must hold the lock on `dataDir`. */
export function generateSecretIfNeeded({ secret, dataDir }: SecretOptions, hasTrail: boolean): void {
  const file = secretFile(dataDir);
  if (secret || existsSync(file)) return;
  if (hasTrail) {
    throw new Error(
      `${file} is missing, and the audit trail in ${dataDir} cannot be verified without its secret. Restore the file, or set secret in the config. ` +
        'If the secret is lost for good, move audit/ and audit-head.json away to start a new trail.',
    );
  }
  // A crash must leave a whole secret or none.
  writeFileSync(`${file}.new`, `${randomBytes(32).toString('base64url')}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}

export function keyringOf({ secret, dataDir }: SecretOptions): Keyring {
  if (secret) return new Keyring(secret);
  const file = secretFile(dataDir);
  if (!existsSync(file))
    throw new Error(`The config has no secret, and there is no generated one at ${file}.`);
  const stored = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).trim();
  if (stored.length < 32) throw new Error(`${file} does not hold a secret of at least 32 characters.`);
  return new Keyring([stored]);
}
