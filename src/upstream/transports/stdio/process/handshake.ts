import { waitAtMost } from '../../../../core/async/wait.ts';
import { SECOND } from '../../../../core/clock.ts';
import type { JsonObject } from '../../../../core/json.ts';
import { discoverParams, initializeParams, INITIALIZED, isDiscovery } from '../../../eras/greetings.ts';
import type { Era } from '../../../eras/greetings.ts';
import type { Envelope } from '../../envelope.ts';
import type { ServerProcess } from './server-process.ts';

/** Some legacy servers leave a request that they do not know unanswered. */
const PROBE_WAIT = 3 * SECOND;

/** A process that is ready, with its answer to `initialize` or `server/discover`. */
export interface Greeting {
  readonly era: Era;
  readonly answer: Envelope;
}

/** The probe has spoilt this process, and has shown how to greet the next. */
interface Spoilt {
  readonly retryAs: Era;
}

/**
 * Opens the one conversation that a process has (stdio transport, "Backward Compatibility"). `expected` is the era
 * to try first, and `declared` is a client's own `initialize` params. A text says why it failed.
 */
export async function greet(
  server: ServerProcess,
  expected: Era | undefined,
  declared: JsonObject | undefined,
): Promise<Greeting | Spoilt | string> {
  let discovered: Greeting | undefined;
  const discover = async () => {
    const answer = await server.ask('server/discover', discoverParams());
    if (answer && isDiscovery(answer)) discovered = { era: 'modern', answer };
    return discovered;
  };
  if (expected !== 'legacy') await (expected ? discover() : waitAtMost(PROBE_WAIT, discover()));
  if (discovered) return discovered;

  const answer = await server.ask('initialize', declared ?? initializeParams());
  if (!answer) return expected ? 'gave no answer to initialize' : { retryAs: 'legacy' };
  if (!answer.has('result')) {
    const error = JSON.stringify(answer.get('error', 'message') ?? '').slice(0, 500);
    return (
      discovered ??
      (expected === 'legacy' ? await discover() : undefined) ??
      `refused initialize with ${error}`
    );
  }
  // A server of both eras that was slow to start has now been told to speak the older one.
  if (discovered) return { retryAs: 'modern' };
  server.channel.write(INITIALIZED);
  return { era: 'legacy', answer };
}
