import { connectionShape } from '../../upstream/options.ts';
import type { ConnectionOptions } from '../../upstream/options.ts';

/** An upstream's connection, pointed at another URL. Another origin gets no credential, certificate or signed identity. */
export function withUrl(connection: ConnectionOptions, url: string): ConnectionOptions {
  if (new URL(url).origin === new URL(connection.url).origin) return { ...connection, url };
  const ca = url.startsWith('https:') ? connection.tls?.ca : undefined;
  return { url, auth: connectionShape.auth.parse({}), identity: false, tls: ca ? { ca } : undefined };
}

export function withToken(connection: ConnectionOptions, bearer: string): ConnectionOptions {
  const headers = Object.entries(connection.auth.headers).filter(
    ([name]) => name.toLowerCase() !== 'authorization',
  );
  const auth = connectionShape.auth.parse({ bearer, headers: Object.fromEntries(headers) });
  return { ...connection, auth };
}
