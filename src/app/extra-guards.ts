import type { Loaded } from '../config/load.ts';
import { addressesOf, addressOf } from '../config/schema.ts';
import type { Config } from '../config/schema.ts';
import type { Log } from '../core/log.ts';
import { keyOfWrap } from '../core/wrap-names.ts';
import { compileExtraGuard, compileFlags } from '../policy/compile/compile.ts';
import type { Guard } from '../policy/compile/guard.ts';
import type { ControlOptions, GuardOptions } from '../policy/options.ts';
import type { Policy } from '../policy/policy.ts';

/** The guards from outside the file: the flags of `serve`, and the controls. */
export class ExtraGuards {
  controls: readonly ControlOptions[] = [];
  #logged: ReadonlySet<string> = new Set();
  readonly #flags: GuardOptions | undefined;
  readonly #log: Log;

  constructor(flags: GuardOptions | undefined, log: Log) {
    this.#flags = flags;
    this.#log = log;
  }

  /** Throws if `next` does not fit the flags, or would free a caller from a control. */
  check(running: Config, next: Loaded): void {
    this.#flagsUnder(next.policy);
    const isGone = (role: string) =>
      Object.hasOwn(running.roles, role) && !next.policy.grants.roles.has(role);
    const byRole = this.controls.filter(({ match }) => match?.role?.some(isGone));
    if (byRole.length > 0) {
      throw new Error(
        `These controls name a role that is removed or renamed: ${byRole.map(({ name }) => JSON.stringify(name)).join(', ')}. Delete them, or put them again without that role, and then reload.`,
      );
    }
    const addresses = addressesOf(next.config);
    const exists = (config: Config, name: string) =>
      Object.hasOwn(config.upstreams, name) || Object.hasOwn(config.endpoints ?? {}, name);
    const lifted = this.controls.flatMap(({ name, upstreams = [] }) => {
      const covered = upstreams.flatMap((upstream) => addressOf(next.config, upstream).members);
      const lost = upstreams.filter((upstream) => {
        if (!exists(running, upstream)) return false;
        const { path, members } = addressOf(running, upstream);
        const successors = addresses.find((address) => address.path === path)?.members ?? [];
        const kept = members.filter((member) => exists(next.config, member));
        return (
          !exists(next.config, upstream) || [...kept, ...successors].some((each) => !covered.includes(each))
        );
      });
      return lost.length > 0 ? `${JSON.stringify(name)} (${lost.join(', ')})` : [];
    });
    if (lifted.length === 0) return;
    throw new Error(
      `These controls name an upstream that is removed, is renamed or gives its path to another: ${lifted.join(', ')}. Delete them, or put them again without "upstreams", and then reload.`,
    );
  }

  /**
   * A control may name an upstream or a role that this replica knows by another name. Any could be the one, so
   * it holds for all of them. One that denies then only pauses, or it could lock every operator out.
   */
  narrow(policy: Policy): Policy {
    const logged = new Set<string>();
    const report = (control: string | undefined, error: string, message: string) => {
      const key = JSON.stringify([control, error]);
      if (!this.#logged.has(key)) this.#log.error({ control, error }, message);
      logged.add(key);
    };
    const guards = this.controls.map((control) => {
      const { name, upstreams = [] } = control;
      const unknown = upstreams.filter(
        (upstream) =>
          !policy.grants.upstreams.has(upstream) &&
          !policy.grants.endpoints.has(upstream) &&
          !keyOfWrap(upstream),
      );
      if (unknown.length > 0) {
        const error = `there is no upstream ${unknown.join(', ')}`;
        report(name, error, 'a control names an unknown upstream, so it holds on every upstream');
      }
      let options = unknown.length > 0 ? { ...control, upstreams: undefined } : control;
      const role = control.match?.role?.find((each) => !policy.grants.roles.has(each));
      if (role !== undefined) {
        report(
          name,
          `there is no role ${role}`,
          'a control names an unknown role, so it holds for every role',
        );
        const match = { ...control.match, role: undefined };
        options = { ...options, match, deny: false, paused: control.paused || control.deny };
      }
      const { guard, problems } = compileExtraGuard(policy, options, ['controls', name ?? '']);
      for (const { message, warning } of problems)
        if (!warning) report(name, message, 'a control does not fit the config, so it refuses more');
      return guard;
    });
    this.#logged = logged;
    return policy.narrowedBy([...this.#flagsUnder(policy), ...guards]);
  }

  #flagsUnder(policy: Policy): Guard[] {
    return this.#flags ? [compileFlags(policy, this.#flags)] : [];
  }
}
