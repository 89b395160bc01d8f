import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatDuration } from '../../core/options.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Principal } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { REPORT_PERMISSION } from '../../core/wrap-names.ts';
import type { Guard } from '../../policy/compile/guard.ts';
import { Failure, failureOf } from '../failure.ts';
import type { AdminServices } from '../services.ts';

/** The holder of a key that may report. */
export interface Reporter {
  readonly principal: Principal;
  /** The controls that match the key, on any upstream. */
  readonly controls: readonly Guard[];
}

export async function authenticateReporter(
  authorization: string | undefined,
  { settings }: AdminServices,
): Promise<Reporter | Failure> {
  const token = await settings().tokens.verify(authorization, []);
  if (token instanceof Refusal) return failureOf(token);
  const { principal, guards, denying } = settings().policy.resolve(token.identity);
  if (denying.length > 0) return new Failure('forbidden', 'a rule or a control denies this key all access.');
  // The key lies on a desktop, within an agent's reach, so it must open nothing else. `*` is no such key.
  if (principal.issuer !== KEY_ISSUER || principal.permissions.join() !== REPORT_PERMISSION)
    return new Failure(
      'forbidden',
      `this needs a key whose role holds ${REPORT_PERMISSION} and nothing else.`,
    );
  return { principal, controls: guards.filter(({ path }) => path[0] === 'controls') };
}

/** One wrap's controls, unless it has this version of them. */
export function controlsFor({ controls }: Reporter, upstream: string, known?: string) {
  const own = controls.filter(({ coversUpstream }) => coversUpstream(upstream)).map(asWritten);
  const version = hash('sha256', JSON.stringify(own), 'base64url');
  return { version, controls: version === known ? undefined : own };
}

/**
 * A control without whom it covers, which names other people. Keys at their default are left out too, so that an
 * older wrap, which pauses at a key that it does not know, meets a new one only where an operator has used it.
 */
function asWritten({ options, halt }: Guard): object {
  const { match: _match, upstreams: _upstreams, budgets, ...rest } = options;
  const written = {
    ...rest,
    budgets: budgets.map(({ per, ...budget }) => ({
      ...budget,
      per: per === 'session' ? per : formatDuration(per),
    })),
    ...(halt && { [halt]: true }),
  };
  const isDefault = ([key, value]: [string, unknown]) =>
    value === false || (isDeepStrictEqual(value, []) && !key.startsWith('allow'));
  return Object.fromEntries(Object.entries(written).filter((entry) => !isDefault(entry)));
}
