import { createSecureContext } from 'node:tls';
import type { SecureContextOptions } from 'node:tls';
import { fetch, Pool, ProxyAgent } from 'undici';
import type { Dispatcher } from 'undici';
import { SECOND } from '../core/clock.ts';
import { trustedUrl } from '../core/options.ts';
import { proxyFor } from './proxy-variables.ts';

const CONNECT_TIMEOUT = 10 * SECOND;
const CLIENT_LIMITS = { connections: 64, maxResponseSize: 2 ** 20 };

/** Over HTTP/2, undici sends a request again after a GOAWAY, even one that the server has already run. */
const HTTP_1 = { allowH2: false };

type PoolLimits = Pick<Pool.Options, 'connections' | 'headersTimeout' | 'bodyTimeout' | 'maxResponseSize'>;

/** The connections to the origin of `url`: a plain pool, unless the environment names a proxy for it. */
export function connectTo(url: string, options: PoolLimits, tls?: SecureContextOptions): Dispatcher {
  // One context for all connections, since reading the keys costs as much as a handshake.
  const connect = { timeout: CONNECT_TIMEOUT, ...(tls && { secureContext: createSecureContext(tls) }) };
  const proxy = proxyFor(url, process.env);
  if (!proxy) return new Pool(new URL(url).origin, { ...options, ...HTTP_1, connect });
  return new ProxyAgent({
    uri: proxy,
    ...HTTP_1,
    proxyTls: HTTP_1,
    requestTls: { ...connect, ...HTTP_1 },
    // As curl does, since many proxies allow CONNECT to port 443 alone.
    proxyTunnel: false,
    factory: (origin, given: Pool.Options) => new Pool(origin, { ...given, ...options }),
    clientFactory: (origin, given) => new Pool(origin, { ...given, headersTimeout: CONNECT_TIMEOUT }),
  });
}

/** For the few small requests that go to issuers and webhooks, at whichever origins those name. */
export class HttpClient {
  readonly #byOrigin = new Map<string, Dispatcher>();
  readonly #ca: string | undefined;

  /** `ca` takes the place of Node's own authorities. */
  constructor(ca?: string) {
    this.#ca = ca;
  }

  to(url: string): Dispatcher {
    return this.#byOrigin.getOrInsertComputed(new URL(url).origin, (origin) =>
      connectTo(origin, CLIENT_LIMITS, { ca: this.#ca }),
    );
  }

  /** For openid-client, which asks that no redirect be followed. A secret goes only to https or to loopback. */
  readonly fetch = async (url: string, init: object): Promise<Response> => {
    if (!trustedUrl.safeParse(url).success) throw new Error(`${url} is not https`);
    return (await fetch(url, { ...init, dispatcher: this.to(url) })) as unknown as Response;
  };

  /** Closes the connections, and aborts the requests in flight. */
  async close(): Promise<void> {
    await Promise.all([...this.#byOrigin.values()].map((each) => each.destroy()));
  }
}
