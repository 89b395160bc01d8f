import type { Refusal } from '../../core/refusal.ts';
import type { Token } from '../../identity/tokens.ts';
import type { Relay } from '../forward/relay.ts';
import type { Settings } from '../settings.ts';
import { under } from './context.ts';
import type { Viewer, RequestContext } from './context.ts';

/** A request from its permission check to the end of its answer. Things outside it can end it at any point. */
export class OpenRequest {
  /** Set once it has been forwarded. */
  relay: Relay | undefined;
  /** Why it must no longer be forwarded. */
  calledOff: Refusal | undefined;
  /** When it was forwarded. */
  sentAt = 0;
  /** When its client cancelled it, after it was forwarded. */
  cancelledAt = Infinity;
  /** For a stream that listens: what its caller was last shown, kind by kind. */
  views: readonly string[] | undefined;
  quietSince: number;
  /** When its run last heard that it is open. */
  attendedAt: number;
  #hold: AbortController | undefined;
  visit: RequestContext;

  constructor(visit: RequestContext, now: number) {
    this.visit = visit;
    this.quietSince = this.attendedAt = now;
  }

  get held(): boolean {
    return this.#hold !== undefined && !this.relay;
  }

  /** Takes the token as it has just been verified again, and what it gives under these settings. */
  renew(settings: Settings, token: Token): Viewer | undefined {
    const viewer = under(settings, this.visit.route, token);
    if (viewer) this.visit = { ...this.visit, ...viewer, settings, token };
    if (this.relay) this.relay.visit = this.visit;
    return viewer;
  }

  /** Says that it waits for a person. The signal aborts when it is ended. */
  hold(): AbortSignal {
    this.#hold ??= new AbortController();
    if (this.calledOff) this.#hold.abort();
    return this.#hold.signal;
  }

  /** A stream that only listens just ends, as does any whose client is no longer there to be told. */
  end(why: Refusal): void {
    if (!this.relay) {
      this.calledOff ??= why;
      this.#hold?.abort();
    } else if (this.views || why.reason === 'cancelled') this.relay.close();
    else this.relay.fail(why);
  }
}
