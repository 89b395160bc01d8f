import { BlockList, isIP } from 'node:net';
import { isLoopback } from '../core/options.ts';

/** undici's own reading of these variables proxies loopback, knows no address ranges, and runs per request. */
export function proxyFor(url: string, env: NodeJS.ProcessEnv): string | undefined {
  const read = (name: string) => env[name.toLowerCase()]?.trim() || env[name]?.trim() || '';
  const target = new URL(url);
  const variable = target.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const written = read(variable);
  const exceptions =
    read('NO_PROXY')
      .toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  if (!written || isLoopback(url) || exceptions.some((entry) => covers(entry, target))) return undefined;

  const proxy = written.includes('://') ? written : `http://${written}`;
  // The value may hold a password, so it is not quoted.
  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy))
    throw new Error(`${variable} must be an http or https URL, such as http://proxy.acme.com:3128.`);
  return proxy;
}

function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  if (entry === '*') return true;
  const host = withoutBrackets(hostname);
  const [, name = entry, onlyPort] = /^([^:]+|\[.+\]):(\d+)$/.exec(entry) ?? [];
  if (onlyPort && onlyPort !== (port || (protocol === 'https:' ? '443' : '80'))) return false;
  if (isIP(host)) return inRange(host, withoutBrackets(name));
  return `.${host}`.endsWith(`.${name.replace(/^\*?\./, '')}`);
}

function inRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, base = '', bits = width] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(base) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits), family);
  return list.check(address, family);
}

const withoutBrackets = (host: string) => host.replace(/^\[(.*)\]$/, '$1');
