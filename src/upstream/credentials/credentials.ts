import type { Clock, Monotonic } from '../../core/clock.ts';
import type { Keyring } from '../../core/keyring.ts';
import type { Log } from '../../core/log.ts';
import type { Actor, Principal } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Masker } from '../../scan/masker.ts';
import type { LinkedTokens } from '../linked/target.ts';
import type { ProcessMeter } from '../transports/stdio/services.ts';

export interface UpstreamServices {
  readonly publicUrl: string;
  /** Where relative paths start: the config file's folder. */
  readonly folder: string;
  readonly keyring: Keyring;
  /** Absent in a command, which passes no answer on. */
  readonly masker?: Masker;
  readonly clock: Clock;
  readonly monotonic?: Monotonic;
  readonly log: Log;
  readonly processMeter?: ProcessMeter;
  /** It gives nothing without `login`. */
  readonly links?: () => LinkedTokens | undefined;
}

/** The caller on whose behalf a request is sent upstream. */
export interface Sender {
  readonly principal: Principal;
  /** The caller's own `Authorization` header. It never goes to the upstream. */
  readonly authorization: string;
  readonly expiresAt: number;
}

/** Names and values in turn, as undici and `node:http` take them without copying. */
export type HeaderList = readonly string[];

/** The headers to send, or a refusal. It is a promise, which never rejects, only if a token must be fetched. */
export type Credentials = HeaderList | Refusal | Promise<HeaderList | Refusal>;

/** What each kind of credential is told about its upstream. */
export interface CredentialContext extends UpstreamServices {
  readonly upstream: string;
  /** The configured `headers`, with this one in place of any by the same name. */
  readonly headersWith: (name: string, value: string) => HeaderList;
}

/** The gateway's own credential, which is the same for everyone. */
export interface ServiceCredential {
  get(): Credentials;
  rejected?(): void;
  close?(): Promise<void>;
}

/** A credential for each caller. */
export interface CallerCredentials {
  /** The header that carries the credential, in lower case. */
  readonly header: string;
  get(sender: Sender): Credentials;
  /** The credential of a caller who has no request in flight, if one is available without their token. */
  onBehalfOf(owner: Actor): HeaderList | undefined;
  rejected?(sender: Sender): void;
  close?(): Promise<void>;
}

export function noCredential(detail: string): Refusal {
  const message = 'the gateway has no credential for you on this server, so ask its operator for one.';
  return new Refusal('no_upstream_credential', message, { detail });
}
