import Provider, { errors } from 'oidc-provider';
import type { Adapter, AdapterPayload } from 'oidc-provider';
import { Allowance } from '../../core/allowance.ts';
import { MINUTE, SECOND } from '../../core/clock.ts';
import type { JsonObject } from '../../core/json.ts';
import { ATTEMPT_LASTS } from '../../oauth/callback-limits.ts';
import { principalId } from '../../supervision/keys.ts';
import { absent, put } from '../../supervision/records.ts';
import type { SignInFailure } from '../failure.ts';
import { isSpent } from '../grants/grant.ts';
import type { GrantRecord } from '../grants/grant.ts';
import type { ServerContext } from './parts.ts';

/** A refresh token that is more rotations old than this is spent, whatever the grace. */
const ROTATIONS_KEPT = 64;
const ASSERTIONS_PER_MINUTE = 120;

/** An error after which a client keeps its tokens. */
export const tryLater = ({ status, message }: SignInFailure) =>
  Object.assign(new errors.TemporarilyUnavailable(message), { status, statusCode: status });

const nothing = () => Promise.resolve(undefined);
/** oidc-provider's own sessions are among what is not kept, so each authorization needs a login and a consent. */
const KEEPS_NOTHING: Adapter = {
  upsert: nothing,
  find: nothing,
  findByUid: nothing,
  findByUserCode: nothing,
  consume: nothing,
  destroy: nothing,
  revokeByGrantId: nothing,
};

/** oidc-provider's storage, by model. A grant, its code and its tokens are all views of the one `GrantRecord`. */
export function adapters(context: ServerContext): (model: string) => Adapter {
  const byModel: Record<string, Partial<Adapter>> = {
    Client: { find: (id) => context.registrations.find(id) },
    Interaction: interactions(context),
    Grant: grantAdapter(context),
    AuthorizationCode: codes(context),
    RefreshToken: refreshTokens(context),
    AccessToken: accessTokens(context),
    ReplayDetection: clientAssertions(context),
  };
  return (model) => ({ ...KEEPS_NOTHING, ...byModel[model] });
}

const ownersOf = (grant: GrantRecord) => ({
  accountId: principalId(grant),
  clientId: grant.clientId,
  exp: Math.ceil(grant.endsAt / SECOND),
});

const interactions = ({ requests, services: { store, clock } }: ServerContext): Partial<Adapter> => ({
  find: async (uid) => (await requests.read(uid))?.value.interaction,
  async upsert(uid, interaction) {
    if (interaction.result)
      await store.transact([requests.put(uid, { interaction }, clock() + ATTEMPT_LASTS)]);
  },
  async destroy(uid) {
    await store.transact([requests.delete(uid)]);
  },
});

const grantAdapter = ({ grants }: ServerContext): Partial<Adapter> => ({
  async find(id) {
    const grant = (await grants.read(id))?.value;
    return grant && { ...ownersOf(grant), jti: id, resources: { [grant.resource]: grant.scope } };
  },
  async destroy(id) {
    const { route, params } = Provider.ctx?.oidc ?? {};
    const reused = params?.grant_type === 'refresh_token' ? 'refresh_token_reused' : 'code_reused';
    await grants.revoke(id, route === 'revocation' ? 'by_client' : reused);
  },
});

const codes = ({ grants, tickets }: ServerContext): Partial<Adapter> => ({
  async upsert(_, { jti: _code, ...request }) {
    const code = request as JsonObject;
    const isFirst = await grants.update(request.grantId ?? '', (grant) =>
      grant.code ? undefined : { code },
    );
    if (!isFirst) throw new errors.SessionNotFound('this request has been answered already');
  },
  async find(jti) {
    const grant = (await grants.read(tickets.open('code', jti)?.grant ?? ''))?.value;
    return grant?.code && { ...(grant.code as AdapterPayload), jti, consumed: grant.isRedeemed };
  },
  async consume(code) {
    const id = tickets.open('code', code)?.grant ?? '';
    const isFirst = await grants.update(id, (grant) => (grant.isRedeemed ? undefined : { isRedeemed: true }));
    if (!isFirst) throw new errors.InvalidGrant('the code has been used');
  },
});

function refreshTokens({
  grants,
  tickets,
  registrations,
  options,
  services,
}: ServerContext): Partial<Adapter> {
  const { store, clock, meter } = services;
  return {
    async find(jti) {
      const ticket = tickets.open('refresh', jti);
      const grant = ticket && (await grants.read(ticket.grant))?.value;
      if (!ticket || !grant) return undefined;
      const { scope, rotations } = ticket;
      const consumed = isSpent(grant, rotations, clock(), options.refreshGrace);
      return {
        ...ownersOf(grant),
        jti,
        grantId: grant.id,
        resource: grant.resource,
        scope,
        rotations,
        consumed,
      };
    },
    async consume(token) {
      const { grant: id = '', rotations = 0 } = tickets.open('refresh', token) ?? {};
      // Sealed anew, the registration outlasts a rotation of the secret just as the grant does.
      const kept = await registrations.toKeep(
        Provider.ctx?.oidc.client?.clientId ?? '',
        options.grantLifetime,
      );
      if (kept.length > 0) await store.transact(kept);
      const isTaken = await grants.update(id, (grant) => {
        const now = clock();
        if (isSpent(grant, rotations, now, options.refreshGrace)) return undefined;
        // A retry gets a sibling of the first answer's token, so using one of the two spends the other as well.
        if (rotations < grant.rotations) return { refreshedAt: now };
        const rotatedAt = [now, ...grant.rotatedAt].filter((at) => now < at + options.refreshGrace);
        return { refreshedAt: now, rotations: rotations + 1, rotatedAt: rotatedAt.slice(0, ROTATIONS_KEPT) };
      });
      if (isTaken) return meter.signIn('refreshed');
      await grants.revoke(id, 'refresh_token_reused');
      throw new errors.InvalidGrant('the refresh token has been used');
    },
  };
}

/** Only the revocation endpoint looks access tokens up here. */
const accessTokens = ({ grants, tickets }: ServerContext): Partial<Adapter> => ({
  async find(jti) {
    const ticket = tickets.open('access', jti);
    const grant = ticket && (await grants.read(ticket.grant))?.value;
    return grant && { ...ownersOf(grant), jti, grantId: grant.id, exp: Math.ceil(ticket.expiresAt / SECOND) };
  },
});

/** The ids of `private_key_jwt` assertions. One that comes without a grant of its client gains nothing, so is not kept. */
function clientAssertions({ tickets, grants, services }: ServerContext): Partial<Adapter> {
  const { store, clock, monotonic } = services;
  const allowance = new Allowance(ASSERTIONS_PER_MINUTE, MINUTE, monotonic);
  return {
    async upsert(id, _, seconds = 0) {
      const { params = {}, client } = Provider.ctx?.oidc ?? {};
      const grant = (await grants.read(tickets.grantNamedIn(params) ?? ''))?.value;
      if (!grant || grant.clientId !== client?.clientId) return;
      if (!allowance.take(grant.id)) throw tryLater({ status: 429, message: 'too many client assertions.' });
      const key = `oauth/assertions/${id}`;
      if (await store.transact([absent(key), put(key, true, clock() + seconds * SECOND)]))
        throw new errors.InvalidClientAuth('the client assertion has been used');
    },
  };
}
