import { parseCookie } from 'undici';

/** Cookies travel in the session's seal, which must fit the 4 KiB that proxies commonly allow for response headers. */
const MAX_LENGTH = 2048;
const PAIR = /^\s*([!-:<>-~]+)\s*=([ -:<-~]*)(;|$)/;

/**
 * The `Cookie` header that answers these `Set-Cookie` headers (RFC 6265), for a balancer that sticks by cookie.
 * A session has one URL, so `Domain` and `Path` decide nothing.
 */
export function cookieFrom(setCookie: string | string[]): string | undefined {
  const pairs = new Map<string, string>();
  for (const line of [setCookie].flat()) {
    const [, name, value = ''] = PAIR.exec(line) ?? [];
    if (name === undefined) continue;
    const { maxAge, expires = Infinity } = parseCookie(line) ?? {};
    pairs.delete(name);
    const expired = maxAge === undefined ? Number(expires) <= Date.now() : maxAge <= 0;
    if (!expired) pairs.set(name, `${name}=${value.trim()}`);
  }
  let length = 0;
  const fits = (pair: string) => length + pair.length <= MAX_LENGTH && (length += pair.length + 2) > 0;
  return [...pairs.values()].filter(fits).join('; ') || undefined;
}

/** Adds a session's cookies to a request's headers. A cookie that `auth.headers` sets keeps its value. */
export function addCookie(headers: string[], cookie: string): void {
  const at = headers.findIndex((each, index) => index % 2 === 0 && each.toLowerCase() === 'cookie');
  if (at < 0) return void headers.push('cookie', cookie);
  const nameOf = (pair: string) => pair.split('=')[0]?.trim();
  const configured = (headers[at + 1] ?? '').split(/; */);
  const added = cookie.split('; ').filter((pair) => !configured.map(nameOf).includes(nameOf(pair)));
  headers[at + 1] = [...configured, ...added].join('; ');
}
