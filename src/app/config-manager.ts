import { isDeepStrictEqual } from 'node:util';
import type { AuditTrail } from '../audit/trail.ts';
import type { Loaded } from '../config/load.ts';
import { LOCK_NAME } from '../config/lock.ts';
import { policySnapshot } from '../config/policy-snapshot.ts';
import { addressesOf, authorizationServersOf } from '../config/schema.ts';
import { issuedAudience } from '../core/bearer.ts';
import { DAY, MINUTE, SECOND } from '../core/clock.ts';
import type { Clock, Monotonic } from '../core/clock.ts';
import type { Keyring } from '../core/keyring.ts';
import type { Log } from '../core/log.ts';
import { waitAtMost } from '../core/async/wait.ts';
import { directEndpoint } from '../endpoint/direct.ts';
import type { MemberRoute, MergedEndpoints } from '../endpoint/endpoints.ts';
import { directoriesOf } from '../endpoint/naming/directory.ts';
import type { Settings } from '../gate/settings.ts';
import { advertisedScopes } from '../identity/options.ts';
import type { IdentityServices } from '../identity/services.ts';
import { Tokens } from '../identity/tokens.ts';
import type { ControlOptions, GuardOptions } from '../policy/options.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { connectionShape } from '../upstream/options.ts';
import { DriftDetector } from '../upstream/pinning/drift-detector.ts';
import type { PinSettings } from '../upstream/pinning/drift-detector.ts';
import { identityOf } from '../upstream/transports/server-link.ts';
import { Upstream } from '../upstream/upstream.ts';
import type { UpstreamServices } from '../upstream/upstream.ts';
import { ExtraGuards } from './extra-guards.ts';

interface ConfigManagerServices extends Pick<IdentityServices, 'verifyIssued'> {
  readonly audit: AuditTrail;
  readonly keyring: Keyring;
  readonly clock: Clock;
  readonly monotonic: Monotonic;
  readonly log: Log;
  readonly meter: Metrics;
  readonly merged: MergedEndpoints;
  readonly links: UpstreamServices['links'];
  /** One more guard, from the flags of `serve` or from a program. */
  readonly guard: GuardOptions | undefined;
  /** Is called after each change to what callers may see or do. */
  readonly onChange: () => void;
}

/** One slow upstream must not hold up the others. Its own calls are refused until its listing ends. */
const FIRST_LISTING_WAIT = 3 * SECOND;

interface ManagedRoute extends MemberRoute {
  readonly pins: DriftDetector | undefined;
}

interface ManagedSettings extends Settings {
  readonly routes: ReadonlyMap<string, ManagedRoute>;
  readonly tokens: Tokens;
}

/** Turns the config and the controls into the gate's settings, and keeps what a change does not touch. */
export class ConfigManager {
  #current: ManagedSettings;
  #routes: readonly ManagedRoute[];
  readonly #guards: ExtraGuards;
  #reloads: Promise<unknown> = Promise.resolve();
  #closed = false;
  readonly #retired = new Map<Upstream, NodeJS.Timeout>();
  loaded: Loaded;
  readonly #services: ConfigManagerServices;

  constructor(loaded: Loaded, services: ConfigManagerServices) {
    this.loaded = loaded;
    this.#services = services;
    this.#guards = new ExtraGuards(services.guard, services.log);
    const policy = this.#policyOf(loaded);
    this.#routes = this.#routesOf(loaded, []);
    this.#current = settingsOf(
      loaded,
      policy,
      new Tokens(loaded.config.issuers, services),
      this.#routes,
      services.merged,
    );
    this.current.tokens.keys.set(loaded.config.keys);
  }

  /** The settings in force. Every decision reads them, so a rule ends on time without a timer. */
  get current(): ManagedSettings {
    const { expiresAt } = this.#current.policy;
    if (expiresAt !== Infinity && this.#services.clock() >= expiresAt) {
      this.#current = { ...this.#current, policy: this.#policyOf(this.loaded) };
      queueMicrotask(this.#services.onChange);
    }
    return this.#current;
  }

  async start(): Promise<void> {
    await this.#recordPolicy('start');
    await Promise.all([this.current.tokens.start(), this.#startPins(this.#routes, [])]);
  }

  /** A request that is under way checks its token and permission again when it finds that the settings are new. */
  invalidate(): void {
    this.#current = { ...this.#current };
  }

  setControls(controls: readonly ControlOptions[]): void {
    this.#guards.controls = controls;
    this.#current = { ...this.#current, policy: this.#policyOf(this.loaded) };
    this.#services.onChange();
  }

  /** Puts another config in force, all at once. Reloads take effect in the order in which they were asked for. */
  reload(loaded: Loaded): Promise<void> {
    const done = this.#reloads.then(() => this.#reload(loaded));
    this.#reloads = done.catch(() => {});
    return done;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#reloads;
    this.current.tokens.close();
    await Promise.all(this.#routes.map(async ({ pins }) => pins?.close()));
    for (const timer of this.#retired.values()) clearTimeout(timer);
    const upstreams = [...this.#retired.keys(), ...this.#routes.map(({ upstream }) => upstream)];
    await Promise.all(upstreams.map((upstream) => upstream.close()));
  }

  async #reload(loaded: Loaded): Promise<void> {
    if (this.#closed) throw new Error('The gateway is closed.');
    const [before, tokensBefore] = [this.#routes, this.current.tokens];
    // All that can refuse the config comes before anything is opened.
    refuseToUnpin(before, loaded);
    this.#guards.check(this.loaded.config, loaded);
    const routes = this.#routesOf(loaded, before);
    const sameIssuers = isDeepStrictEqual(loaded.config.issuers, this.loaded.config.issuers);
    const tokens = sameIssuers
      ? tokensBefore
      : new Tokens(loaded.config.issuers, this.#services, tokensBefore);
    await Promise.all([sameIssuers ? undefined : tokens.start(), this.#startPins(routes, before)]);

    for (const { upstream, pins } of before) {
      if (!routes.some((route) => route.upstream === upstream)) this.#retire(upstream);
      if (!routes.some((route) => route.pins === pins)) void pins?.close();
    }
    for (const { upstream, pins } of routes) {
      const settings = pinSettingsOf(loaded, upstream);
      if (settings) pins?.update(settings);
    }
    this.#current = settingsOf(loaded, this.#policyOf(loaded), tokens, routes, this.#services.merged);
    tokens.keys.set(loaded.config.keys);
    this.#routes = routes;
    this.loaded = loaded;
    const recorded = this.#recordPolicy('reload');
    this.#services.onChange();
    if (!sameIssuers) tokensBefore.close();
    await recorded;
  }

  #policyOf({ policy }: Loaded): Settings['policy'] {
    return this.#guards.narrow(policy.at(this.#services.clock()));
  }

  #recordPolicy(reason: 'start' | 'reload'): Promise<void> {
    const { audit, guard } = this.#services;
    return audit.recordPolicy(policySnapshot(this.loaded.config, guard), reason);
  }

  async #startPins(routes: readonly ManagedRoute[], before: readonly ManagedRoute[]): Promise<void> {
    const listings = routes.flatMap(({ pins }) =>
      pins && !before.some((old) => old.pins === pins) ? pins.start() : [],
    );
    await waitAtMost(FIRST_LISTING_WAIT, Promise.all(listings));
  }

  /** A request that is still arriving, or is held for a person, goes up on the connections that it set out with. */
  #retire(upstream: Upstream): void {
    const { limits, approvals } = this.loaded.config;
    const close = () => {
      this.#retired.delete(upstream);
      void upstream.close();
    };
    upstream.transport.retire?.();
    const grace = Math.min(limits.requestTimeout + approvals.wait + MINUTE, 24 * DAY);
    this.#retired.set(upstream, setTimeout(close, grace).unref());
  }

  #routesOf(loaded: Loaded, before: readonly ManagedRoute[]): ManagedRoute[] {
    const { config, folder } = loaded;
    const { publicUrl } = config;
    const services = { ...this.#services, publicUrl, folder, processMeter: this.#services.meter };
    const keys = Object.keys(connectionShape) as (keyof typeof connectionShape)[];
    return Object.entries(config.upstreams).map(([name, options]) => {
      const old = before.find((route) => route.name === name);
      const upstream =
        old && keys.every((key) => isDeepStrictEqual(old.upstream.options[key], options[key]))
          ? old.upstream
          : new Upstream(name, options, services);
      const pinSettings = pinSettingsOf(loaded, upstream);
      // Drift belongs to a server, so it outlasts a new credential but not a new URL or command.
      const kept = old?.upstream.identity === upstream.identity ? old.pins : undefined;
      const pins = kept ?? (pinSettings && new DriftDetector(pinSettings, this.#services));
      return { name, roots: options.roots, upstream, pins, pinned: pinSettings?.pinned };
    });
  }
}

function settingsOf(
  loaded: Loaded,
  policy: Settings['policy'],
  tokens: Tokens,
  routes: readonly ManagedRoute[],
  merged: MergedEndpoints,
): ManagedSettings {
  const { config } = loaded;
  const byName = new Map(routes.map((route) => [route.name, route]));
  const endpoints = addressesOf(config).flatMap(({ name, members, path, resource, audiences, refusals }) => {
    const required = [config.endpoints?.[name], ...members.map((member) => config.upstreams[member])];
    const scopes = advertisedScopes(
      config.authorizationServer ? [] : config.issuers,
      required.flatMap((each) => each?.scopes ?? []),
    );
    const issued = config.authorizationServer ? [issuedAudience(resource)] : [];
    const address = { path, resource, audiences: [...audiences, ...issued], refusals, scopes };
    const [directory, route] = [directoriesOf(loaded).get(name), byName.get(name)];
    return directory
      ? merged.create(name, address, directory, routes)
      : route
        ? directEndpoint(merged.onOwnPath(route), address)
        : [];
  });
  return {
    policy,
    tokens,
    endpoints: new Map(endpoints.map((endpoint) => [endpoint.path, endpoint])),
    routes: byName,
    origins: new Set([config.publicUrl, ...config.allowedOrigins]),
    issuers: authorizationServersOf(config),
    help: config.help,
    limits: config.limits,
    auditArguments: config.audit.arguments,
  };
}

function pinSettingsOf({ lock, config }: Loaded, source: Upstream): PinSettings | undefined {
  const pinned = lock.get(source.name);
  const onDrift = config.upstreams[source.name]?.onDrift;
  return pinned && { pinned, source, relistEvery: config.pinning.relistEvery, onDrift };
}

/** A lock file that has gone missing is a fault like any other, and must not open what it kept shut. */
function refuseToUnpin(before: readonly ManagedRoute[], { config, lock }: Loaded): void {
  for (const [name, options] of Object.entries(config.upstreams)) {
    const old =
      before.find((route) => route.name === name) ??
      before.find(({ upstream }) => upstream.identity === identityOf(options));
    if (old?.pins && !lock.has(name)) {
      throw new Error(
        `${LOCK_NAME} is gone or no longer pins ${name}. Restore it, or run "gatehouse pin". Only a restart unpins an upstream.`,
      );
    }
  }
}
