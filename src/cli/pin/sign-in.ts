import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';
import { MINUTE } from '../../core/clock.ts';
import { linkCallbackPath } from '../../upstream/linked/options.ts';
import { UpstreamProvider } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { printError } from '../terminal.ts';

const WAIT = 5 * MINUTE;

/** Signs the operator in at an upstream's own provider, for one listing. The token is stored nowhere. */
export async function signInAt(
  target: LinkTarget,
  publicUrl: string,
): Promise<{ token: string } & AsyncDisposable> {
  const provider = await UpstreamProvider.discover(target);
  const { clientId, clientSecret } = target;
  // An app of one's own knows only the gateway's redirect URI.
  const ownRedirect = publicUrl + linkCallbackPath(target.name);
  if (!provider.registrationFor('http://127.0.0.1'))
    throw new Error(
      `its provider lets no client register. Create an app there with the redirect URI ${ownRedirect}, and give it as auth.link.clientId, or with --link-client`,
    );

  using stack = new DisposableStack();
  const server = createServer();
  stack.defer(() => server.close().closeIdleConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const redirectUri = clientId
    ? ownRedirect
    : `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;
  const client = clientId
    ? { client_id: clientId, client_secret: clientSecret }
    : await provider.register(redirectUri);
  const [url, started] = await provider.start(client, redirectUri);

  const { promise: answered, resolve, reject } = Promise.withResolvers<URLSearchParams>();
  const take = (address: string) => {
    const query = URL.parse(address.trim(), ownRedirect)?.searchParams;
    if (query?.get('state') !== started.state || !query) return false;
    resolve(query);
    return true;
  };
  server.on('request', (request, response) =>
    response
      .setHeader('connection', 'close')
      .end(
        take(request.url ?? '')
          ? 'You can go back to the terminal.'
          : 'This is not the sign-in that the terminal waits for.',
      ),
  );
  printError(
    `To list ${target.name}, sign in at\n\n${url}\n\nIf you end on a page that fails, paste its address here.`,
  );
  const lines = stack.adopt(createInterface(process.stdin), (each) => each.close());
  lines.on('line', (line) => take(line) || printError('That is not the address that this sign-in ended on.'));
  stack.use(setTimeout(reject, WAIT, new Error('nobody signed in within 5 minutes')));
  const tokens = await provider.finish(client, started, await answered);
  return {
    token: tokens.accessToken,
    // Under a shared app, a provider may end the operator's own link along with this token.
    [Symbol.asyncDispose]: async () =>
      clientId ? undefined : provider.revoke(client, tokens).catch(() => {}),
  };
}
