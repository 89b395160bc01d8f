import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { auditOptions } from '../audit/options.ts';
import type { Log } from '../core/log.ts';
import { actorOf, principalKey } from '../core/principal.ts';
import { directEndpoint } from '../endpoint/direct.ts';
import { Gate } from '../gate/gate.ts';
import { limitOptions } from '../gate/options.ts';
import type { IncomingRequest } from '../gate/request/context.ts';
import type { Settings } from '../gate/settings.ts';
import type { Token } from '../identity/tokens.ts';
import { compileFlags } from '../policy/compile/compile.ts';
import { guardOptions } from '../policy/options.ts';
import type { GuardInput } from '../policy/options.ts';
import type { Policy } from '../policy/policy.ts';
import { Masker } from '../scan/masker.ts';
import { approvalPolicyOf } from '../supervision/approvals/approval-policy.ts';
import { supervisionShape } from '../supervision/options.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Transport } from '../upstream/transports/transport.ts';
import { compileLocalPolicy, LOCAL_USER, policyFileSchema } from './policy.ts';
import type { RemoteOptions } from './remote/remote-control.ts';
import { openState } from './state.ts';
import { MAX_LINE } from './stdio/server.ts';
import { LocalSupervisor } from './supervisor.ts';

export interface WrapOptions {
  readonly command: readonly string[];
  readonly name: string;
  /** What the flags narrow. */
  readonly guard: GuardInput;
  readonly policyFile: string | undefined;
  readonly remote: RemoteOptions | undefined;
}

export interface WrapGate {
  readonly serve: (request: IncomingRequest) => void;
  /** Resolves once the server owes the client no answer. */
  idle(): Promise<void>;
  /** Resolves if an operator stops the session. */
  readonly stopped: Promise<void>;
}

const IDLE_POLL_MS = 10;
const nothing = () => {};
/** Nobody scrapes a wrap, so it counts nothing and does not load prom-client. */
const NO_METRICS = new Proxy({}, { get: () => nothing }) as Metrics;
/** Whoever holds stdin is the user. */
const LOCAL_TOKEN: Token = {
  identity: LOCAL_USER,
  audiences: [],
  expiresAt: Infinity,
  size: 0,
  isCurrent: () => true,
};

/** Builds the gateway's gate around one server, from the parts that need no network. */
export async function openGate(
  options: WrapOptions,
  transport: Transport,
  log: Log,
  stack: AsyncDisposableStack,
): Promise<WrapGate> {
  const { name, policyFile } = options;
  const { policy, markTtl } =
    policyFile === undefined
      ? compileLocalPolicy(policyFileSchema.parse({}), name)
      : (await import('./policy-file.ts')).readPolicyFile(policyFile, name, log);
  const flags = compileFlags(policy, guardOptions.parse(options.guard));
  const { endpoint, ...first } = settingsOf(name, transport, policy.narrowedBy([flags]));
  let settings: Settings = first;

  const basics = { clock: Date.now, monotonic: () => performance.now(), log, meter: NO_METRICS };
  const services = { ...basics, ...(await openState(name, basics, stack)) };
  const remote =
    options.remote &&
    new (await import('./remote/remote-control.ts')).RemoteControl(options.remote, name, services);
  stack.defer(() => remote?.close());
  const supervisor = new LocalSupervisor(
    { ...z.object(supervisionShape).parse({}), markTtl },
    {
      ...services,
      policy: approvalPolicyOf(() => settings.policy),
      endUpstreamSession: () => Promise.resolve(),
    },
    remote,
  );
  const run = { run: supervisor.run, ...actorOf(LOCAL_USER), upstream: name };
  const openedAt = basics.clock();
  void services.audit.append({ event: 'run.opened', ...run });
  stack.defer(() => {
    void services.audit.append({
      event: 'run.closed',
      ...run,
      reason: 'closed',
      durationMs: basics.clock() - openedAt,
    });
  });

  const gate = new Gate({
    masker: new Masker(services.keyring),
    ...services,
    settings: () => settings,
    supervision: supervisor,
    metrics: NO_METRICS,
    tracer: undefined,
    onDecision: undefined,
  });
  stack.defer(async () => {
    await gate.requests.drain(0);
    gate.close();
  });

  const stopped = Promise.withResolvers<void>();
  await remote?.start(() => {
    settings = { ...first, policy: first.policy.narrowedBy(remote.controls.guardsUnder(policy)) };
    gate.requests.reviewStreams();
    const access = settings.policy.accessOf(LOCAL_USER, name);
    if (access.halted()?.reason !== 'stopped') return true;
    gate.requests.stopRun(supervisor.run, access);
    stopped.resolve();
    return false;
  });
  return {
    serve: (request) => void gate.serve(request, endpoint, settings),
    async idle() {
      await nextTurn();
      const isOwed = () => gate.requests.all.some(({ context }) => !context.intent.method.listens);
      while (isOwed()) await sleep(IDLE_POLL_MS);
    },
    stopped: stopped.promise,
  };
}

function settingsOf(name: string, transport: Transport, policy: Policy) {
  const upstream = {
    identity: name,
    transport,
    credentialsFor: () => [],
    rejected: nothing,
    tellsCallersApart: false,
  };
  // The client is the user's own, so its roots are theirs to give.
  const route = { name, upstream, roots: true, pins: undefined };
  const address = { path: '/', resource: 'stdio:/', audiences: [], scopes: [], refusals: 'in-band' } as const;
  const endpoint = directEndpoint(route, address);
  return {
    endpoint,
    policy,
    endpoints: new Map([[endpoint.path, endpoint]]),
    routes: new Map([[name, route]]),
    origins: new Set<string>(),
    issuers: [],
    tokens: { verify: () => Promise.resolve(LOCAL_TOKEN), personKey: principalKey },
    limits: { ...limitOptions.parse({}), requestSize: MAX_LINE, answerSize: MAX_LINE },
    auditArguments: auditOptions.parse({}).arguments,
  };
}
