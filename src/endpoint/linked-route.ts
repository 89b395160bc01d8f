import { Refusal } from '../core/refusal.ts';
import type { Route } from '../gate/settings.ts';
import type { Message } from '../mcp/message.ts';
import type { Catalogue } from '../upstream/listing.ts';
import { LockServer } from '../upstream/linked/lock-server.ts';
import { AnswerWriter } from '../upstream/transports/answer-writer.ts';
import type { Transport } from '../upstream/transports/transport.ts';
import type { HeaderList } from '../upstream/upstream.ts';
import { declaredAtInitialize, newClientSession } from './sessions/client-session.ts';

/** Takes the place of credentials in a message that the lock answers. No client's or configured header has this name. */
const UNLINKED: HeaderList = ['gatehouse-unlinked', ''];
const DEFERRED = 'unlinked-';

/** Whether a session on an upstream's own path began before its person had linked. No server's own id holds a space. */
export const isDeferred = (session: string | undefined) =>
  session?.startsWith(DEFERRED) && session.includes(' ');

/**
 * The route to an upstream with `auth.link`, on which the lock answers the greeting and lists of someone who has not
 * linked. `deferred` is given for the upstream's own path, and opens the upstream's session once they have.
 */
export function linkedRoute(route: Route, pinned: Catalogue | undefined, deferred?: Transport): Route {
  const { upstream } = route;
  const lock = new LockServer(route.name, pinned, route.pins);
  const orLock = (found: HeaderList | Refusal, message: Message | undefined) =>
    found instanceof Refusal && found.reason === 'link_required' && lock.answers(message) ? UNLINKED : found;

  const send: Transport['send'] = (outbound, context, sink) => {
    const { body, listens } = outbound;
    if (context.headers[0] !== UNLINKED[0]) {
      if (!deferred || !isDeferred(context.session)) return upstream.transport.send(outbound, context, sink);
      return deferred.send(listens ? { ...outbound, isRequest: true } : outbound, context, sink);
    }
    const answer = new AnswerWriter(context, sink);
    const parsed = body && (JSON.parse(body.toString()) as Partial<Message> & Pick<Message, 'id' | 'method'>);
    const message = parsed && { ...parsed, params: parsed.params ?? {} };
    const opens = deferred && message?.method === 'initialize';
    if (listens)
      lock.listen(
        message,
        answer,
        async () => !((await upstream.credentialsFor(context.sender)) instanceof Refusal),
      );
    else if (message)
      lock.answer(
        message,
        answer,
        opens ? DEFERRED + newClientSession(declaredAtInitialize(message.params)) : undefined,
      );
    else answer.finish(undefined, { status: 200 });
    return answer;
  };

  return {
    ...route,
    upstream: {
      identity: upstream.identity,
      tellsCallersApart: upstream.tellsCallersApart,
      credentialsFor(sender, message) {
        const found = upstream.credentialsFor(sender);
        return found instanceof Promise
          ? found.then((each) => orLock(each, message))
          : orLock(found, message);
      },
      rejected: upstream.rejected.bind(upstream),
      transport: { send, close: () => Promise.resolve() },
    },
  };
}
