import { Resolver } from 'node:dns/promises';
import { BlockList, isIP, isIPv6 } from 'node:net';
import type { LookupFunction } from 'node:net';
import { Agent, fetch } from 'undici';
import { SECOND } from '../core/clock.ts';

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

interface Network {
  readonly resolve?: (hostname: string) => Promise<string[]>;
  readonly allows?: (address: string) => boolean;
  readonly timeout?: number;
}

const TIMEOUT = 3 * SECOND;
const MAX_RESPONSE = 64 * 1024;

function rangesOf(list: string): BlockList {
  const ranges = new BlockList();
  for (const [network = '', bits] of list.split(/\s+/).map((range) => range.split('/')))
    ranges.addSubnet(network, Number(bits), isIPv6(network) ? 'ipv6' : 'ipv4');
  return ranges;
}

/** IANA's special-purpose registries (RFC 6890), multicast, and the address of Azure's host agent. */
const SPECIAL =
  rangesOf(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
  192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
  2001::/23 2001:db8::/32 2002::/16 3fff::/20`);
/** This leaves out loopback, local ranges and the forms that embed an IPv4 address. */
const GLOBAL_IPV6 = rangesOf('2000::/3');

export function isPublicAddress(address: string): boolean {
  if (isIPv6(address)) return GLOBAL_IPV6.check(address, 'ipv6') && !SPECIAL.check(address, 'ipv6');
  return isIP(address) === 4 && !SPECIAL.check(address, 'ipv4');
}

/**
 * Asks DNS directly. `dns.lookup` would hold one of the few threads that all lookups share for as long as a stranger's
 * name server stays silent, and so keep the gateway from its upstreams. RFC 6761 keeps `localhost` out of DNS.
 */
export const resolveWith = (resolver: Resolver) => async (hostname: string) => {
  if (/(^|\.)localhost\.?$/.test(hostname)) return [];
  const answers = await Promise.allSettled([resolver.resolve4(hostname), resolver.resolve6(hostname)]);
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
};

/**
 * A fetch for URLs that strangers name, limited in time and size. A name is resolved once, and the socket is given
 * only the addresses that passed, so a second answer from DNS cannot move it. For that reason it uses no proxy.
 */
export function publicFetch({
  resolve = resolveWith(new Resolver({ timeout: SECOND / 2, tries: 2 })),
  allows = isPublicAddress,
  timeout = TIMEOUT,
}: Network = {}): Fetch {
  const refused = (host: string) => new Error(`${host} is not at a public address`);
  const lookup: LookupFunction = (hostname, _, done) =>
    void resolve(hostname).then(
      (found) => {
        const addresses = found.filter(allows).map((address) => ({ address, family: isIP(address) }));
        done(addresses.length > 0 ? null : refused(hostname), addresses);
      },
      (error: unknown) => done(error as Error, []),
    );

  return async (url, { method, headers, body }) => {
    const host = new URL(url).hostname.replaceAll(/^\[|\]$/g, '');
    // A socket does not look up a host that is an address.
    if (isIP(host) && !allows(host)) throw refused(host);
    const connect = { lookup, autoSelectFamily: true, timeout };
    const dispatcher = new Agent({ connect, allowH2: false });
    try {
      const answer = await fetch(url, {
        dispatcher,
        method,
        headers: { ...Object.fromEntries(new Headers(headers)), 'user-agent': 'gatehouse' },
        body: body as string | URLSearchParams | undefined,
        redirect: 'error',
        signal: AbortSignal.timeout(timeout),
      });
      const chunks: Uint8Array[] = [];
      let size = 0;
      // The size is counted after any decompression.
      for await (const chunk of (answer.body ?? []) as AsyncIterable<Uint8Array>) {
        if ((size += chunk.length) > MAX_RESPONSE)
          throw new Error(`${url} is over ${MAX_RESPONSE / 1024} KiB`);
        chunks.push(chunk);
      }
      return new Response(size > 0 ? Buffer.concat(chunks) : null, {
        status: answer.status,
        headers: [...answer.headers],
      });
    } finally {
      void dispatcher.destroy();
    }
  };
}
