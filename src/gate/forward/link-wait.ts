import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../core/clock.ts';
import { valueAt } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import type { HeaderList } from '../../upstream/upstream.ts';
import { LINK_INPUT } from '../reply/link-required.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import { credentialsFor } from './forwarder.ts';

/** The official clients give up on a request after a minute. */
const WAIT = 50 * SECOND;
const POLL_MS = 250;

/** A client repeats its call as soon as the person agrees to open the link page, which is before they have linked. */
export async function awaitLink(request: InFlightRequest, refusal: Refusal): Promise<HeaderList | Refusal> {
  if (valueAt(request.context.message?.params, ['inputResponses', LINK_INPUT, 'action']) !== 'accept')
    return refusal;
  const deadline = performance.now() + WAIT;
  let found: HeaderList | Refusal = refusal;
  while (found instanceof Refusal && found.reason === 'link_required' && performance.now() < deadline) {
    await sleep(POLL_MS);
    found = request.state.is === 'aborted' ? request.state.refusal : await credentialsFor(request);
  }
  return found;
}
