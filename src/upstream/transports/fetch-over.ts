import { addAbortListener } from 'node:events';
import { formatEvent } from '../../mcp/sse.ts';
import type { Lister } from '../listing.ts';
import type { SendContext, Transport } from './transport.ts';

/** Lets the SDK's HTTP client list a server that has no URL. `contextOf` says who asks. */
export function fetchOver(transport: Transport, contextOf: () => Promise<SendContext>): Lister['fetch'] {
  return async (_, init = {}) => {
    const own = await contextOf();
    const headers = new Headers(init.headers);
    const session = headers.get('mcp-session-id') ?? undefined;
    const body = typeof init.body === 'string' ? Buffer.from(init.body) : undefined;
    init.signal?.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<Response>();
    const parts: Buffer[] = [];
    let [status, streamed] = [0, false];
    const answered = new Headers();
    const exchange = transport.send(
      { verb: init.method ?? 'GET', body, listens: false },
      { ...own, session, headers: [...own.headers, ...[...headers].flat()] },
      {
        begin(head) {
          ({ status, streamed } = head);
          answered.set('content-type', streamed ? 'text/event-stream' : 'application/json');
          if (head.session !== undefined) answered.set('mcp-session-id', head.session);
        },
        message: (data) => data && parts.push(...(streamed ? formatEvent({ data }) : [data])),
        buffered() {},
        end: () => resolve(new Response(Buffer.concat(parts), { status, headers: answered })),
        fail: ({ message, particulars }) => reject(new Error(particulars.detail ?? message)),
      },
    );
    using _listener =
      init.signal && addAbortListener(init.signal, () => reject(new Error('the listing was abandoned')));
    return await promise.finally(() => exchange.abort());
  };
}
