import { KINDS } from '../../core/capability.ts';
import type { Tickets } from '../grants/tickets.ts';
import type { ProtectedResource, SignInSettings } from '../services.ts';

/** oidc-provider grants nothing without a scope, so this stands in where an endpoint needs none. */
export const NO_SCOPE = 'gatehouse';
/** Any other parameter is ignored (RFC 6749 section 3.1). Those of OpenID Connect would need an ID token. */
const AUTHORIZATION_PARAMETERS = /^(client_id|redirect_uri|response_type|state|code_challenge(_method)?)$/;

const spelling = (url: string) => URL.parse(url)?.href.replace(/\/$/, '');

/** The endpoint that a `resource` names. Without one, or with the bare origin, it is the one with the most upstreams. */
export function endpointNamed(
  resource: string | null,
  publicUrl: string,
  endpoints: readonly ProtectedResource[],
): ProtectedResource | undefined {
  const named = spelling(resource || publicUrl);
  if (named !== publicUrl)
    return (
      endpoints.find((each) => each.resource === resource) ??
      endpoints.find((each) => spelling(each.resource) === named)
    );
  const [widest, next] = endpoints.toSorted((one, other) => other.members.length - one.members.length);
  return widest?.members.length === next?.members.length ? undefined : widest;
}

/** What every request to the endpoint needs, and of the scopes that were asked for, those that something there needs. */
function scopesFor(
  endpoint: ProtectedResource,
  asked: readonly string[],
  { policy }: SignInSettings,
): string[] {
  const tables = endpoint.members.flatMap(({ name }) => policy.grants.upstreams.get(name) ?? []);
  const stepUps = new Set(
    tables.flatMap((each) => KINDS.flatMap((kind) => each[kind].entries.flatMap(({ scopes }) => scopes))),
  );
  const needed = [...endpoint.scopes, ...tables.flatMap(({ scopes }) => scopes)];
  const scopes = new Set([...needed, ...asked.filter((scope) => stepUps.has(scope))]);
  for (const scope of ['openid', 'offline_access']) scopes.delete(scope);
  return scopes.size > 0 ? [...scopes] : [NO_SCOPE];
}

/** An authorization request as oidc-provider is to judge it. It has no `resource` unless that names one endpoint. */
export function authorizationQuery(
  sent: URLSearchParams,
  publicUrl: string,
  settings: SignInSettings,
): URLSearchParams {
  const query = new URLSearchParams([...sent].filter(([name]) => AUTHORIZATION_PARAMETERS.test(name)));
  if (sent.get('prompt') === 'none') query.set('prompt', 'none');
  const endpoint =
    sent.getAll('resource').length <= 1 && endpointNamed(sent.get('resource'), publicUrl, settings.endpoints);
  if (!endpoint) return query;
  query.set('resource', endpoint.resource);
  query.set('scope', scopesFor(endpoint, sent.getAll('scope').join(' ').split(' '), settings).join(' '));
  return query;
}

/** A token request, less the spellings and scopes that `authorizationQuery` forgave, which a client sends again. */
export function tokenForm(
  sent: URLSearchParams,
  publicUrl: string,
  settings: SignInSettings,
  tickets: Tickets,
): URLSearchParams {
  const held = tickets.open('refresh', sent.get('refresh_token'))?.scope.split(' ') ?? [];
  const forgiven = ([name, value]: [string, string]): [string, string] => {
    if (name === 'scope')
      return [
        name,
        value
          .split(' ')
          .filter((scope) => held.includes(scope))
          .join(' '),
      ];
    return [
      name,
      (name === 'resource' && endpointNamed(value, publicUrl, settings.endpoints)?.resource) || value,
    ];
  };
  return new URLSearchParams([...sent].map(forgiven).filter(([, value]) => value));
}
