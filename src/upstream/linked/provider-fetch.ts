import { fetch } from 'undici';
import { SECOND } from '../../core/clock.ts';
import { connectTo } from '../../net/connections.ts';
import { publicFetch } from '../../net/public-fetch.ts';
import type { LinkTarget } from './target.ts';

export const PROVIDER_TIMEOUT = 10 * SECOND;
const LIMITS = { maxResponseSize: 2 ** 20 };

/** The client package passes a `TypeError` on. After any other it would guess at the provider instead. */
export class ProviderUnreachable extends TypeError {}

/** The operator has named the upstream and perhaps its issuer. Every other URL comes from the upstream's metadata. */
export const isNamedBy = ({ url, issuer }: LinkTarget, other: string) =>
  [url, issuer].some((named) => named && new URL(named).origin === new URL(other).origin);

/** Reaches the origins that the config names, and otherwise only public addresses, over https. */
export function providerFetch(
  target: LinkTarget,
): (url: string | URL, init?: RequestInit) => Promise<Response> {
  const elsewhere = publicFetch({ timeout: PROVIDER_TIMEOUT });
  return async (given, init = {}) => {
    const url = String(given);
    try {
      if (isNamedBy(target, url)) return await fetchNamed(target, url, init);
      if (!url.startsWith('https:'))
        throw new Error('it is not https, and auth.link.issuer does not name it');
      return await elsewhere(url, init);
    } catch (cause) {
      throw new ProviderUnreachable(`${new URL(url).origin} was not reached`, { cause });
    }
  };
}

async function fetchNamed({ url: own, tls }: LinkTarget, url: string, init: RequestInit): Promise<Response> {
  const dispatcher = connectTo(url, LIMITS, new URL(own).origin === new URL(url).origin ? tls : undefined);
  try {
    const headers = [...new Headers(init.headers)];
    const request = {
      ...init,
      headers,
      dispatcher,
      redirect: 'manual',
      signal: AbortSignal.timeout(PROVIDER_TIMEOUT),
    };
    const answer = await fetch(url, request as Parameters<typeof fetch>[1]);
    const isStream = answer.headers.get('content-type')?.startsWith('text/event-stream');
    const body = isStream ? '' : await answer.text();
    return new Response(body || null, { status: answer.status, headers: [...answer.headers] });
  } finally {
    void dispatcher.destroy();
  }
}
