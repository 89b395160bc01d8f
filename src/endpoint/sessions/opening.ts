import { runAtOnce, runInSlices } from '../../core/async/slices.ts';
import type { JsonObject } from '../../core/json.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import { trimCapabilities } from '../../gate/seals/unseal.ts';
import type { Route } from '../../gate/settings.ts';
import { STATELESS_VERSION, VERSIONS } from '../../mcp/eras.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import { askGreeting, INITIALIZED } from '../../upstream/eras/greetings.ts';
import { translated } from '../../upstream/eras/translation.ts';
import { ask, posting } from '../../upstream/transports/ask.ts';
import { encode, Envelope } from '../../upstream/transports/envelope.ts';
import type { SendContext, Transport } from '../../upstream/transports/transport.ts';
import { declaredIn } from './client-session.ts';
import type { UpstreamSession } from './session-records.ts';

/** The client's own `initialize`, less what this member is not to be told. */
export function initializeFor(route: Route, clientSession: string): Buffer {
  const message = {
    id: 0,
    method: 'initialize',
    params: JSON.parse(declaredIn(clientSession)) as JsonObject,
  };
  const edits = new JsonEdits();
  trimCapabilities(route, message, ['params', 'capabilities'], edits);
  return runAtOnce(edits.applyTo(encode(message)));
}

/** The context for a message of the gateway's own in an upstream session, with a caller's credentials. */
export const ownContext = (context: SendContext, { id, cookie, version }: UpstreamSession): SendContext => ({
  ...translated(context, id, 'mcp-protocol-version', version),
  cookie,
});

export async function openSession(
  transport: Transport,
  initialize: Buffer,
  context: SendContext,
): Promise<{ session: UpstreamSession; greeting: Buffer } | Refusal> {
  const answer = await askGreeting(transport, initialize, translated(context, undefined));
  if (answer instanceof Refusal) return answer;
  const { head, body: greeting } = answer;
  const version = greeting && (await runInSlices(Envelope.read(greeting)))?.get('result', 'protocolVersion');
  if (!greeting || typeof version !== 'string' || !VERSIONS.has(version) || version === STATELESS_VERSION)
    return invalidAnswer(`to initialize agrees on no known revision, and has HTTP status ${head.status}`);
  const session = { id: head.session, cookie: head.cookie, version };
  await ask(transport, posting(INITIALIZED), ownContext(context, session));
  return { session, greeting };
}
