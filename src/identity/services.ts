import type { Clock, Monotonic } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import type { Token } from './access-token.ts';
import type { TokenFault } from './faults.ts';

export interface IdentityServices {
  /** For the times in tokens. Caches and cool-downs use `monotonic`. */
  readonly clock: Clock;
  readonly monotonic: Monotonic;
  /** Absent for a command that runs before a secret has been generated. */
  readonly keyring?: Keyring | undefined;
  /** Checks a token of the gateway's own authorization server, where that is on. */
  readonly verifyIssued?: ((bearer: string) => Promise<Token | TokenFault> | undefined) | undefined;
  readonly log: Log;
  readonly meter: { keyFetch(issuer: string, outcome: 'success' | 'failure'): void };
}
