import type { z } from 'zod';
import type { SignIn } from '../authorization/sign-in.ts';
import type { Clock, Monotonic } from '../core/clock.ts';
import type { JsonObject } from '../core/json.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import type { Identity } from '../core/principal.ts';
import type { Problem } from '../core/problem.ts';
import type { Refusal } from '../core/refusal.ts';
import type { Settings } from '../gate/settings.ts';
import type { Operator } from '../supervision/operator.ts';
import type { Supervision } from '../supervision/supervision.ts';
import type { AdminOptions } from '../http/options.ts';
import type { Failure } from './failure.ts';
import type { AccessQuery, ExplainBody } from './api/requests.ts';
import type { AccessRow, ControlPreview, Explained, Right, UpstreamView } from './types.ts';

export interface SignInIssuer {
  readonly issuer: string;
  readonly ca?: string | undefined;
}

export interface AdminServices {
  readonly options: AdminOptions;
  /** Absent where the config has no `admin.signIn`. */
  readonly signInAt: SignInIssuer | undefined;
  /** Absent without `login`. */
  readonly signIn: SignIn | undefined;
  /** `login.clientId`, where the console logs in through that. */
  readonly loginClient: string | undefined;
  readonly publicUrl: string;
  readonly audiences: readonly string[];
  /** The settings in force now. */
  readonly settings: () => Settings;
  readonly operator: Operator;
  /** For the runs and held calls that wraps report. */
  readonly supervision: Supervision & { readonly ready: boolean };
  readonly permissions: Readonly<Record<Right, string>>;
  readonly keyring: Keyring;
  readonly clock: Clock;
  readonly monotonic: Monotonic;
  readonly log: Log;
  readonly countRefusal: (error: string) => void;
  /** Parses a value, and words what is wrong with it as for the config file. */
  readonly validate: <Schema extends z.ZodType>(
    schema: Schema,
    value: unknown,
  ) => { data?: z.output<Schema>; problems: Problem[] };
  /** All that is wrong with a control under the policy in force, warnings included. */
  readonly checkControl: (name: string, guard: JsonObject, author: Identity) => Problem[];
  readonly explain: (question: ExplainBody) => Promise<Explained | Failure | Refusal>;
  readonly previewControl: (
    name: string,
    guard: JsonObject,
  ) => Promise<Omit<ControlPreview, 'warnings'> | Refusal>;
  /** The rows of the roles matrix that a query finds. Each is worked out only if it is asked for. */
  readonly accessRows: (query: AccessQuery) => (() => AccessRow)[];
  readonly keyIdentity: (name: string) => Identity;
  readonly explainIdentity: (identity: Identity) => Explained;
  readonly upstreams: () => Promise<UpstreamView[]>;
  /** What the lock file says that a capability does. */
  readonly descriptionOf: (upstream: string, capability: string) => string | undefined;
}
