import type { Loaded } from '../../config/load.ts';
import { describeError } from '../../core/log.ts';
import { linkCallbackPath } from '../../upstream/linked/options.ts';
import { UpstreamProvider } from '../../upstream/linked/provider.ts';
import type { LinkTarget } from '../../upstream/linked/target.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Section } from './report.ts';

/** What each upstream's own provider needs before people can link. Nothing is registered. */
export function checkLinks({ config, lock }: Loaded, names: readonly string[]): Promise<Section[]> {
  const targets = Object.entries(config.upstreams).flatMap(([name, { auth, url, tls }]) =>
    auth.link && url && names.includes(name) ? { ...auth.link, name, url, tls } : [],
  );
  const unpinned = (name: string) =>
    warned(
      'lock',
      'not pinned',
      'pinned',
      `People see its tools only once they have linked. Run: gatehouse pin ${name} --sign-in`,
    );
  return Promise.all(
    targets.map(async (target) => ({
      subject: `linked accounts at ${target.name}`,
      findings: [
        ...(await checkProvider(target, config.publicUrl)),
        ...(lock.has(target.name) ? [] : [unpinned(target.name)]),
      ],
    })),
  );
}

async function checkProvider(target: LinkTarget, publicUrl: string): Promise<Finding[]> {
  const provider = await UpstreamProvider.discover(target).catch((error: unknown) => describeError(error));
  if (typeof provider === 'string') {
    const fix =
      'If the provider is at a private address or behind a proxy, name it in auth.link.issuer. A server without OAuth takes perCaller.';
    return [failed('provider', provider, 'OAuth metadata, from the 401 of the server', fix)];
  }
  const redirectUri = publicUrl + linkCallbackPath(target.name);
  const ways = {
    configured: `your own app, which needs the redirect URI ${redirectUri}`,
    document: `a metadata document, which the provider must be able to fetch from ${publicUrl}`,
    dynamic: 'dynamic registration',
  };
  const way = provider.registrationFor(publicUrl);
  const ownApp = `Create an app there with the redirect URI ${redirectUri}, and give it as auth.link.clientId and clientSecret, with issuer: ${provider.issuer}`;
  return [
    passed('provider', provider.issuer),
    way
      ? passed('client', ways[way])
      : failed('client', 'the provider lets no client register', 'an app of your own', ownApp),
    passed('scopes', provider.scopes.join(' ') || "the provider's default"),
    provider.canRevoke
      ? passed('revocation', 'unlinking revokes the tokens')
      : warned(
          'revocation',
          'not offered',
          'RFC 7009',
          'Unlinking only deletes the tokens, so people should also remove the app at the provider.',
        ),
  ];
}
