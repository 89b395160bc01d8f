import { randomUUID } from 'node:crypto';
import type { Loaded } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { keyringOf } from '../../config/secret.ts';
import { Keyring } from '../../core/keyring.ts';
import { describeError } from '../../core/log.ts';
import { STATELESS_VERSION } from '../../mcp/eras.ts';
import { ListingRedirected, listUpstream } from '../../upstream/listing.ts';
import type { Lister, Listing } from '../../upstream/listing.ts';
import { connectionShape } from '../../upstream/options.ts';
import type { ServerOptions } from '../../upstream/options.ts';
import { locationOf } from '../../upstream/transports/server-link.ts';
import { Upstream } from '../../upstream/upstream.ts';
import { NO_LOG } from '../terminal.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

/** How the last request ended. A server's own words are never kept, since they may repeat a credential. */
type ProbeResult =
  | { readonly status: number; readonly type: string | null }
  | { readonly error: string }
  | { readonly redirect: string };

const TIMED_OUT: ProbeResult = { error: 'no answer in time' };

export function checkUpstreams(loaded: Loaded, names: readonly string[]): Promise<Section[]> {
  const chosen = Object.entries(loaded.config.upstreams).filter(([name]) => names.includes(name));
  const checks = chosen.map(async ([name, options]) => ({
    subject: `upstream ${name} ${locationOf(options)}`,
    findings: await checkUpstream(name, options, loaded).catch((error: unknown) => [
      failed('settings', describeError(error), 'settings that serve can start with', 'Correct them.'),
    ]),
  }));
  return Promise.all(checks);
}

async function checkUpstream(name: string, options: ServerOptions, loaded: Loaded): Promise<Finding[]> {
  const { config, folder } = loaded;
  const services = {
    publicUrl: config.publicUrl,
    folder,
    keyring: keyringFor(config),
    clock: Date.now,
    log: NO_LOG,
  };
  const upstream = new Upstream(name, options, services);
  const anonymous = new Upstream(name, { ...options, auth: connectionShape.auth.parse({}) }, services);
  try {
    const own = upstream.lister;
    const result = await attempt(own ?? (anonymous.lister as Lister));
    if ('definitions' in result) return describe(result, name, loaded);
    if (!own && isRefusal(result))
      return [passed('reachable', "it asks for a caller's own credential, so nothing more was tried")];
    return [diagnose(result, options)];
  } finally {
    await Promise.all([upstream.close(), anonymous.close()]);
  }
}

/** Before the first start there is no generated secret, and a check must not make one. */
function keyringFor(config: Config): Keyring {
  try {
    return keyringOf(config);
  } catch {
    return new Keyring([randomUUID()]);
  }
}

async function attempt(lister: Lister): Promise<Listing | ProbeResult> {
  const { fetch } = lister;
  let last = TIMED_OUT;
  const watched: Lister['fetch'] = async (target, init) => {
    // A server may refuse GET and DELETE and still be sound.
    if (init?.method !== 'POST') return fetch(target, init);
    try {
      const response = await fetch(target, init);
      last = { status: response.status, type: response.headers.get('content-type') };
      return response;
    } catch (error) {
      last = init.signal?.aborted ? TIMED_OUT : { error: describeError(error) };
      throw error;
    }
  };
  return listUpstream({ ...lister, fetch: watched }).catch((error: unknown) =>
    error instanceof ListingRedirected ? { redirect: error.message } : last,
  );
}

function describe({ version, definitions }: Listing, name: string, { policy }: Loaded): Finding[] {
  const tables = policy.grants.upstreams.get(name);
  const isDeclared = ({ capability }: Listing['definitions'][number]) =>
    typeof tables?.[capability.kind].requirementOf(capability) === 'object';
  const declared = definitions.filter(isDeclared).length;
  const counts = `${declared} of ${definitions.length} declared`;
  const fix = 'Callers would see nothing. Declare what it offers under tools, prompts or resources.';
  return [
    passed('reachable', 'it lists what it offers'),
    passed('era', `${version}, ${version === STATELESS_VERSION ? 'stateless' : 'with initialize'}`),
    declared > 0 ? passed('capabilities', counts) : warned('capabilities', counts, 'at least one', fix),
  ];
}

const isRefusal = (outcome: ProbeResult) => 'status' in outcome && [401, 403].includes(outcome.status);

function diagnose(outcome: ProbeResult, { identity, command }: ServerOptions): Finding {
  if (command) {
    const seen = 'error' in outcome ? outcome.error : 'it started, but gave no usable list';
    return failed(
      'reachable',
      seen,
      'MCP over stdio',
      'Check its command, env and cwd. It inherits almost no variables.',
    );
  }
  if ('redirect' in outcome)
    return failed(
      'reachable',
      outcome.redirect,
      'an answer',
      'Redirects are not followed, so give the final URL as url.',
    );
  if ('error' in outcome)
    return failed('reachable', outcome.error, 'an answer', 'Check that it runs, and its url, tls and auth.');
  if (isRefusal(outcome)) {
    const also = identity ? ' If it checks Gatehouse-Identity, the gateway must be serving its keys.' : '';
    return failed(
      'credentials',
      `status ${outcome.status}`,
      'status 200',
      `Correct the upstream's auth.${also}`,
    );
  }
  const seen = `status ${outcome.status}, ${outcome.type ?? 'no content type'}, and no usable result`;
  const fix = "Give the server's Streamable HTTP endpoint, which often ends in /mcp. Its log may say more.";
  return failed('protocol', seen, 'MCP over Streamable HTTP', fix);
}
