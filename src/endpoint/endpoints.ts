import { INTERNAL_ERROR } from '../core/refusal.ts';
import type { Endpoint, EndpointAddress, Route } from '../gate/settings.ts';
import { EraAdapter } from '../upstream/eras/adapter.ts';
import type { Catalogue } from '../upstream/listing.ts';
import { AnswerWriter } from '../upstream/transports/answer-writer.ts';
import type { Upstream } from '../upstream/upstream.ts';
import { Catalogues } from './hub/catalogues.ts';
import { EndpointHub } from './hub/hub.ts';
import type { Directory } from './naming/directory.ts';
import { linkedRoute } from './linked-route.ts';
import { resolveMessage } from './resolve.ts';
import { MemberTransport } from './sessions/member-transport.ts';
import { SessionRecords } from './sessions/session-records.ts';
import type { SessionServices } from './sessions/session-records.ts';
import { keyOfSession } from './sessions/client-session.ts';
import type { Actor } from '../core/principal.ts';

/** Nothing is forwarded on an endpoint's own route, since its hub answers. */
const NO_SERVER: Route['upstream'] = {
  identity: 'endpoint',
  tellsCallersApart: false,
  credentialsFor: () => INTERNAL_ERROR,
  rejected() {},
  transport: {
    send(_, context, sink) {
      sink.fail(INTERNAL_ERROR);
      return new AnswerWriter(context, sink);
    },
    close: () => Promise.resolve(),
  },
};

export interface MemberRoute extends Route {
  readonly upstream: Upstream;
  /** Its part of the lock file. */
  readonly pinned: Catalogue | undefined;
}

/** Makes the endpoints with several members, and keeps what outlasts a reload: upstream sessions and lists. */
export class MergedEndpoints {
  readonly #services: SessionServices;
  readonly #sessions: SessionRecords;
  readonly #catalogues = new Catalogues();
  readonly #transports = new WeakMap<Upstream, MemberTransport>();

  constructor(services: SessionServices) {
    this.#services = services;
    this.#sessions = new SessionRecords(services);
  }

  create(
    name: string,
    address: EndpointAddress,
    directory: Directory,
    routes: readonly MemberRoute[],
  ): Endpoint {
    const members = routes
      .filter((route) => directory.members.has(route.name))
      .map((route) => {
        const member = { ...this.#asMember(route), sharedNames: directory };
        return route.upstream.linkTarget ? linkedRoute(member, route.pinned) : member;
      });
    const byName = new Map(members.map((member) => [member.name, member]));
    const hub = new EndpointHub(members, {
      directory,
      sessions: this.#sessions,
      catalogues: this.#catalogues,
    });
    return {
      ...address,
      name,
      route: { name, roots: false, pins: undefined, upstream: NO_SERVER, hub },
      members,
      names: directory,
      resolve: (message, context, seals) => resolveMessage(byName, message, context, seals),
    };
  }

  /** The route for an upstream's own path. Only one that takes links needs sessions of the gateway's own. */
  onOwnPath(route: MemberRoute): Route {
    return route.upstream.linkTarget
      ? linkedRoute(route, route.pinned, this.#asMember(route).upstream.transport)
      : route;
  }

  /** Ends the upstream sessions behind a client's session. It rejects if one of them stays. */
  async endSession(owner: Actor, session: string, routes: ReadonlyMap<string, MemberRoute>): Promise<void> {
    const key = keyOfSession(session);
    const ends = (await this.#sessions.membersOf(key)).map(async (name) => {
      const upstream = routes.get(name)?.upstream;
      const taken = upstream && (await this.#sessions.take({ key, upstream }));
      if (taken?.id !== undefined) await upstream?.endSession(owner, taken.id, taken.cookie);
    });
    await Promise.all(ends);
  }

  #asMember(route: MemberRoute): Route {
    const { upstream } = route;
    const { monotonic } = this.#services;
    const transport = this.#transports.getOrInsertComputed(upstream, () => {
      // A command's transport serves both eras already.
      const adapted = upstream.options.command
        ? upstream.transport
        : new EraAdapter(upstream.transport, monotonic);
      return new MemberTransport(route, adapted, this.#sessions, monotonic);
    });
    transport.route = route;
    return {
      ...route,
      upstream: {
        identity: upstream.identity,
        tellsCallersApart: upstream.tellsCallersApart,
        credentialsFor: upstream.credentialsFor.bind(upstream),
        rejected: upstream.rejected.bind(upstream),
        transport,
      },
    };
  }
}
