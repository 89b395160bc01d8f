import type { Session, Supervision } from '../../supervision/supervision.ts';
import type { AnswerHead } from '../../upstream/transports/transport.ts';
import { takesUrls } from '../reply/link-required.ts';
import { clientNameOf, headerOf, isStateless } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import type { Seals } from '../seals/seals.ts';

/** Opens or closes a session's run as an answer says, and gives the session that the client is to be told of. */
export function followSession(
  context: RequestContext,
  { status, session: given, cookie }: Pick<AnswerHead, 'status' | 'session' | 'cookie'>,
  seals: Seals,
  supervision: Supervision,
): { session: Session; sealed: string } | undefined {
  const { access, session, incoming } = context;
  // A member's sessions are the endpoint's business, and never its client's.
  if (access.upstream !== context.endpoint.name) return undefined;
  const succeeded = status < 300;
  // A server that has no GET route answers that with 404 too.
  const ended = incoming.verb !== 'GET' && (status === 404 || (succeeded && incoming.verb === 'DELETE'));
  if (session && ended) supervision.close(access, session);
  if (given === undefined || !succeeded || isStateless(context)) return undefined;
  if (given === session?.id) return { session, sealed: headerOf(context, 'mcp-session-id') ?? '' };
  const opened = {
    ...supervision.open(access, given, cookie ?? session?.cookie),
    clientName: clientNameOf(context),
    takesUrls: takesUrls(context.message?.params.capabilities) || session?.takesUrls,
  };
  return { session: opened, sealed: seals.sealSession(access, opened) };
}
