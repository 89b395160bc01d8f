const unescape = (text) => text.replaceAll(/&#(\d+);/g, (_, code) => String.fromCodePoint(code));

/**
 * As much of a browser as a sign-in needs: cookies, redirects and forms. It visits only `origins`, and stops at a
 * redirect to any other. `origins` maps each to the address that really serves it, as a load balancer would.
 */
export function plainBrowser(origins) {
  const jar = new Map();

  async function send(url, { body, headers } = {}) {
    const cookies = jar
      .values()
      .filter(({ origin, path }) => origin === url.origin && url.pathname.startsWith(path));
    const response = await fetch(origins[url.origin] + url.pathname + url.search, {
      method: body ? 'POST' : 'GET',
      body,
      headers: { accept: 'text/html', cookie: [...cookies].map(({ pair }) => pair).join('; '), ...headers },
      redirect: 'manual',
    });
    for (const line of response.headers.getSetCookie()) {
      const [pair] = line.split(';');
      const path = /path=([^;]*)/i.exec(line)?.[1] ?? '/';
      const key = `${url.origin} ${path} ${pair.split('=')[0]}`;
      if (/max-age=0|1970/i.test(line)) jar.delete(key);
      else jar.set(key, { origin: url.origin, path, pair });
    }
    return response;
  }

  /** Follows redirects, but not one for which `stopAt` holds. */
  async function open(address, { stopAt, ...request } = {}) {
    const url = new URL(address);
    const response = await send(url, request);
    const [html, location] = [await response.text(), response.headers.get('location')];
    const next = location && new URL(location, url);
    if (next) return origins[next.origin] && !stopAt?.(next) ? open(next, { stopAt }) : { url: next };
    const text = unescape(html.replaceAll(/<[^>]*>/g, ' ')).replaceAll(/\s+/g, ' ');
    const formWith = (label) => {
      const button = new RegExp(`<button([^>]*)>\\s*${label}\\s*</button`);
      const form = html.split('<form').find((each) => button.test(each));
      if (!form) throw new Error(`there is no button ${label} in: ${text}`);
      const controls = [...(form.split('</form')[0].match(/<input[^>]*>/g) ?? []), button.exec(form)[1]];
      const fields = controls.flatMap((each) => {
        const found = /name="(.*?)"\s+value="(.*?)"/s.exec(each);
        return found ? [[found[1], unescape(found[2])]] : [];
      });
      const action = new URL(/^[^>]*action="(.*?)"/.exec(form)?.[1] ?? url, url);
      return { action, fields: Object.fromEntries(fields) };
    };
    const press = (label, more, options) => {
      const { action, fields } = formWith(label);
      const body = new URLSearchParams({ ...fields, ...more });
      return open(action, { body, headers: { origin: url.origin }, ...options });
    };
    return { url, status: response.status, headers: response.headers, html, text, formWith, press };
  }

  /** Opens an address, and logs in at the provider if that asks. */
  async function openAs(login, address, options) {
    const page = await open(address, options);
    return page.url.pathname.startsWith('/interaction/') ? page.press('Sign in', { login }, options) : page;
  }
  return { open, openAs, jar };
}
