import { connectionShape } from '../../upstream/options.ts';
import type { ServerOptions } from '../../upstream/options.ts';

/** An upstream's connection, pointed at another URL. Another origin gets no credential, certificate or signed identity. */
export function withUrl(connection: ServerOptions, url: string): ServerOptions {
  if (new URL(url).origin === URL.parse(connection.url ?? '')?.origin) return { ...connection, url };
  const ca = url.startsWith('https:') ? connection.tls?.ca : undefined;
  return {
    url,
    auth: connectionShape.auth.parse({}),
    mask: [],
    identity: false,
    tls: ca ? { ca } : undefined,
  };
}

export function withToken(connection: ServerOptions, bearer: string): ServerOptions {
  const headers = Object.entries(connection.auth.headers).filter(
    ([name]) => name.toLowerCase() !== 'authorization',
  );
  const auth = connectionShape.auth.parse({ bearer, headers: Object.fromEntries(headers) });
  return { ...connection, auth };
}
