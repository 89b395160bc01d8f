import type { JsonObject } from '../../core/json.ts';
import { isStateless } from '../../gate/request/context.ts';
import type { RequestContext } from '../../gate/request/context.ts';
import type { InFlightRequest } from '../../gate/request/in-flight-request.ts';
import type { GateEntrance } from '../../gate/services.ts';
import { encode } from '../../upstream/transports/envelope.ts';
import type { Directory } from '../naming/directory.ts';
import { keyOfSession } from '../sessions/client-session.ts';
import type { SessionRecords } from '../sessions/session-records.ts';
import type { Catalogues } from './catalogues.ts';
import { usableMembers } from './fan-out.ts';
import type { MemberCaller } from './fan-out.ts';

export interface HubParts {
  readonly directory: Directory;
  readonly sessions: SessionRecords;
  readonly catalogues: Catalogues;
}

/** A request that names no member, with what the hub needs to answer it. */
export interface HubRequest extends HubParts {
  readonly request: InFlightRequest;
  readonly gate: GateEntrance;
}

/** A merged result depends on who asks, and on members that promise nothing about it. */
const MODERN_RESULT = { resultType: 'complete', ttlMs: 0, cacheScope: 'private' };

export const resultFor = (context: RequestContext, result: JsonObject) =>
  encode({ id: context.requestId, result: isStateless(context) ? { ...MODERN_RESULT, ...result } : result });

/** The usable members with which the client's session has one of its own. While the store is down, none is known. */
export async function openMembers({ request, gate, sessions }: HubRequest): Promise<MemberCaller[]> {
  const { session } = request.context;
  const open = session ? await sessions.membersOf(keyOfSession(session.id)).catch((): string[] => []) : [];
  return open.length > 0
    ? usableMembers(request.context, gate).filter(({ route }) => open.includes(route.name))
    : [];
}
