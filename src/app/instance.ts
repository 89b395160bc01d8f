import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { FastifyInstance } from 'fastify';
import type { AuditRecord } from '../audit/record.ts';
import type { SignIn } from '../authorization/sign-in.ts';
import type { Loaded } from '../config/load.ts';
import type { Config } from '../config/schema.ts';
import type { Clock } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import type { Log } from '../core/log.ts';
import { MergedEndpoints } from '../endpoint/endpoints.ts';
import { isDeferred } from '../endpoint/linked-route.ts';
import { Gate } from '../gate/gate.ts';
import type { CallAnswer, Decision } from '../gate/services.ts';
import { createOpsServer } from '../http/ops.ts';
import { createPublicServer } from '../http/listener.ts';
import { guardOptions } from '../policy/options.ts';
import type { GuardInput } from '../policy/options.ts';
import { steadyClock } from '../store/steady-clock.ts';
import { maskedLog } from '../scan/masked-log.ts';
import { approvalPolicyOf } from '../supervision/approvals/approval-policy.ts';
import { Supervisor } from '../supervision/supervisor.ts';
import { createLogger } from '../telemetry/logger.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { startTracing } from '../telemetry/tracing.ts';
import { identityKeys } from '../upstream/credentials/identity-keys.ts';
import { adminServices, signInIssuerOf } from './admin.ts';
import { keepFixedSettings } from './restart-keys.ts';
import { ConfigManager } from './config-manager.ts';
import { createSignIn, endRequestsOf, loginIssuerOf } from './sign-in.ts';
import { openStorage } from './storage.ts';

export interface GatehouseOptions {
  /** Gets each audit record once it is written. Awaited; a rejected `attempt` refuses its call. */
  readonly onAudit?: (record: AuditRecord) => unknown;
  /** Gets each call that is about to go on, and each refusal. Awaited; a rejection refuses the call. */
  readonly onDecision?: (decision: Decision) => unknown;
  /** Gets each answer to a call, after redaction. Awaited; a rejection withholds it. */
  readonly onResult?: (answer: CallAnswer) => unknown;
  /** One more guard, as the flags of `gatehouse serve` give. */
  readonly guard?: GuardInput | undefined;
  /** A pino logger, or the like. Default: JSON lines on stderr. */
  readonly log?: Log;
  readonly clock?: Clock;
  /** Fetches a client's metadata document or keys. Strangers name the URL; the default reaches only public addresses. */
  readonly fetchClientDocument?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Instance {
  readonly log: Log;
  readonly metrics: Metrics;
  /** Opens the public port and the ops port, and says where they are. */
  listen(): Promise<{ url: string; opsUrl: string }>;
  /** Puts the config that `load` gives in force. If that throws, the old one stays. */
  reload(load: () => Loaded | Promise<Loaded>): Promise<{ needRestart: string[] }>;
  /**
   * Drops readiness, lets calls in flight finish, ends streams and flushes the audit trail. With everything
   * closed, it rejects if a part failed, as when audit records were lost.
   */
  close(): Promise<void>;
}

export async function createInstance(loaded: Loaded, options: GatehouseOptions): Promise<Instance> {
  const log = options.log ?? createLogger(loaded.config.log);
  const stack = new AsyncDisposableStack();
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= closeAll(stack, log));
  try {
    return { ...(await assemble(loaded, { ...options, log }, stack)), close };
  } catch (error) {
    // A failure to close is logged, and must not hide why the start failed.
    await close().catch(() => {});
    throw error;
  }
}

/** Closes every part, the last one first, and only then rejects if any of them failed. */
function closeAll(stack: AsyncDisposableStack, log: Log): Promise<void> {
  const unchain = (error: unknown): unknown[] =>
    error instanceof SuppressedError ? [...unchain(error.suppressed), error.error] : [error];
  return stack.disposeAsync().catch((chain: unknown) => {
    const errors = unchain(chain);
    const causes = errors.map((error) => describeError(error));
    for (const error of causes) log.error({ error }, 'a part did not shut down cleanly');
    throw new AggregateError(errors, `Gatehouse did not shut down cleanly: ${causes.join('; ')}`);
  });
}

/** Builds the parts, each after those that it needs. */
async function assemble(
  loaded: Loaded,
  options: GatehouseOptions & { log: Log },
  stack: AsyncDisposableStack,
): Promise<Omit<Instance, 'close'>> {
  const { config } = loaded;
  const { log, clock = Date.now, onAudit, onDecision } = options;
  const metrics = new Metrics();
  // A program that brings its own clock moves durations with it.
  const monotonic = options.clock ?? (() => performance.now());
  const services = { clock, monotonic, log, meter: metrics };
  const storeClock = options.clock ?? steadyClock(log);
  const { keyring, masker, audit, store, journal, reportLoss } = await openStorage(
    config,
    { ...services, storeClock, onAudit },
    stack,
  );
  const basics = { ...services, keyring, masker, log: maskedLog(log, masker) };
  const tracer = await startTracing(log);
  stack.defer(() => tracer?.close());

  const guard = options.guard && guardOptions.parse(options.guard);
  const merged = new MergedEndpoints({
    ...basics,
    store,
    storeClock,
    shared: config.store.redis !== undefined,
    sessionLifetime: () => manager.loaded.config.runs.sessionLifetime,
  });
  const manager: ConfigManager = new ConfigManager(loaded, {
    ...basics,
    merged,
    links: () => signIn?.linking.tokens,
    audit,
    guard,
    verifyIssued: config.authorizationServer && ((bearer) => signIn?.server?.verify(bearer)),
    onChange: () => gate.requests.reviewStreams(),
  });
  const settings = () => manager.current;
  stack.defer(() => manager.close());

  const supervisor = new Supervisor(config, {
    ...basics,
    clock: storeClock,
    systemClock: clock,
    store,
    journal,
    reportLoss,
    audit,
    consoleUrl: config.admin && `${config.publicUrl}/admin`,
    policy: approvalPolicyOf(() => settings().policy),
    personKey: (actor) => settings().tokens.personKey(actor),
    endUpstreamSession: async (name, actor, session, cookie) => {
      const { routes, policy } = settings();
      if (policy.grants.endpoints.has(name) || isDeferred(session))
        await merged.endSession(actor, session, routes);
      else await routes.get(name)?.upstream.endSession(actor, session, cookie);
    },
  });
  stack.defer(() => supervisor.shutDown());
  const gate = new Gate({
    ...basics,
    steadyClock: storeClock,
    settings,
    audit,
    supervision: supervisor,
    metrics,
    tracer,
    onDecision,
    onResult: options.onResult,
  });
  stack.defer(() => gate.close());
  supervisor.onControls((controls) => manager.setControls(controls));
  supervisor.onStop((run, caller) => gate.requests.stopRun(run, caller));
  const signIn: SignIn | undefined = await createSignIn(manager, {
    ...basics,
    store,
    journal,
    audit,
    operator: supervisor.operator,
    fetchClientDocument: options.fetchClientDocument,
    onRevoked: (grants) => endRequestsOf(grants, gate, manager),
  });
  stack.defer(() => signIn?.close());
  await Promise.all([supervisor.start(), manager.start(), signIn?.server?.start()]);

  let serving = false;
  const ops = createOpsServer({
    readiness: () => ({
      serving,
      keys: settings().tokens.ready,
      audit: audit.healthy,
      controls: supervisor.ready,
      storeSpace: !store.full,
    }),
    scrape: async () => {
      const routes = [...settings().routes.values()];
      const streams = gate.requests.countStreams();
      return metrics.scrape({
        ...(await supervisor.gauges()),
        auditHealthy: audit.healthy,
        heldBytes: gate.requests.heldBytes,
        openStreams: new Map(routes.map(({ name }) => [name, streams.get(name) ?? 0])),
        driftedDefinitions: new Map(routes.map(({ name, pins }) => [name, pins?.drifted.length ?? 0])),
      });
    },
  });
  stack.defer(() => ops.close());
  const server = createPublicServer(config.listen, {
    gate,
    settings,
    identityKeys: identityKeys(keyring).map((key) => key.publicJwk),
  });
  const admin = adminServices({ ...basics, signIn, manager, supervisor });
  if (admin)
    void server.register(async (scope) => (await import('../admin/plugin.ts')).addAdmin(scope, admin));
  if (signIn) void server.register((scope) => signIn.addRoutes(scope));
  stack.defer(() => server.close());
  stack.defer(async () => {
    const { shutdownDelay, shutdownTimeout } = settings().limits;
    if (serving) {
      serving = false;
      await sleep(shutdownDelay);
    }
    await Promise.all([gate.requests.drain(shutdownTimeout), supervisor.dismissHolds()]);
  });

  // Reloads run one at a time, so that a slow load cannot undo a later one.
  let lastReload = Promise.resolve({ needRestart: [] as string[] });
  return {
    log,
    metrics,
    async listen() {
      const url = await listenOn(server, 'listen', config.listen);
      const opsUrl = await listenOn(ops, 'ops', config.ops);
      serving = true;
      log.info(
        { url, opsUrl, upstreams: [...settings().endpoints.values()].map(({ resource }) => resource) },
        'listening',
      );
      return { url, opsUrl };
    },
    reload(load) {
      const next = () => reload(load, config, { manager, supervisor, metrics, log });
      return (lastReload = lastReload.then(next, next));
    },
  };
}

async function reload(
  load: () => Loaded | Promise<Loaded>,
  started: Config,
  {
    manager,
    supervisor,
    metrics,
    log,
  }: { manager: ConfigManager; supervisor: Supervisor; metrics: Metrics; log: Log },
): Promise<{ needRestart: string[] }> {
  try {
    const next = await load();
    const { config, needRestart } = keepFixedSettings(started, next.config);
    if (!isDeepStrictEqual(signInIssuerOf(started), signInIssuerOf(config)))
      needRestart.push('admin.signIn.issuer');
    if (!isDeepStrictEqual(loginIssuerOf(started), loginIssuerOf(config))) needRestart.push('login.issuer');
    await manager.reload({ ...next, config });
    supervisor.configure(config);
    metrics.reload('success');
    log.info({}, 'the config was reloaded');
    if (needRestart.length > 0)
      log.warn({ keys: needRestart }, 'these settings take effect only after a restart');
    return { needRestart };
  } catch (error) {
    metrics.reload('failure');
    log.error({ error: describeError(error) }, 'the config was not reloaded; the one before stays in force');
    throw error;
  }
}

async function listenOn(
  server: FastifyInstance,
  key: string,
  { host, port, tls }: { host: string; port: number; tls?: object | undefined },
): Promise<string> {
  const url = await server.listen({ host, port }).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EADDRINUSE')
      error.message = `${key}.port: ${port} is already in use on ${host}. Stop what uses it, or choose another port.`;
    throw error;
  });
  return tls ? url.replace(/^http:/, 'https:') : url;
}
