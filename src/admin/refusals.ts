import type { FastifyReply } from 'fastify';
import { SECOND } from '../core/clock.ts';
import { actorOf } from '../core/principal.ts';
import type { Actor } from '../core/principal.ts';
import type { Failure } from './failure.ts';
import type { AdminServices } from './services.ts';

const LOG_INTERVAL = 10 * SECOND;
const MAX_LOGGED_MESSAGE = 300;

/** Answers and counts every refused request. The log gets one line per kind of error in each interval. */
export class Refusals {
  readonly #kinds = new Map<string, { loggedAt: number; unlogged: number }>();
  readonly #services: Pick<AdminServices, 'monotonic' | 'log' | 'countRefusal'>;

  constructor(services: Pick<AdminServices, 'monotonic' | 'log' | 'countRefusal'>) {
    this.#services = services;
  }

  answer(reply: FastifyReply, failure: Failure, by?: Actor): FastifyReply {
    const { status, error, message, problems } = failure;
    this.note(reply, failure, by);
    // RFC 6750 section 3: a challenge has at least one parameter, and no error where no token was sent.
    const challenge = error === 'missing_token' ? 'realm="gatehouse"' : 'error="invalid_token"';
    if (status === 401) reply.header('www-authenticate', `Bearer ${challenge}`);
    return reply.code(status).send({ error, message, problems });
  }

  note({ request }: FastifyReply, { error, message }: Failure, by?: Actor): void {
    const { monotonic, log, countRefusal } = this.#services;
    countRefusal(error);
    const kind = this.#kinds.get(error);
    if (kind && monotonic() - kind.loggedAt < LOG_INTERVAL) {
      kind.unlogged++;
      return;
    }
    this.#kinds.set(error, { loggedAt: monotonic(), unlogged: 0 });
    const fields = {
      error,
      detail: message.slice(0, MAX_LOGGED_MESSAGE),
      route: `${request.method} ${request.routeOptions.url}`,
      ...(by && actorOf(by)),
      count: 1 + (kind?.unlogged ?? 0),
    };
    // Each visit to the console begins without a token.
    log[error === 'missing_token' ? 'info' : 'warn'](fields, 'an admin request was refused');
  }
}
