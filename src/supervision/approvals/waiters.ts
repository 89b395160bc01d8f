import { MINUTE } from '../../core/clock.ts';
import { Refusal } from '../../core/refusal.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import type { Stop } from '../controls/controls.ts';
import { callerId, fingerprint, newId } from '../keys.ts';
import type { Caller, SupervisedCall } from '../supervision.ts';
import { absent, put, read } from '../records.ts';
import { sessionEnd } from '../runs/run-id.ts';

const CANCELLATION_KEPT = MINUTE;
const MAX_UNSENT = 1000;

const CANCELLED = new Refusal('cancelled', 'the request was cancelled, so the call was not run.');
const STOPPED = new Refusal(
  'stopped',
  'an operator has stopped this agent, so the call was not run; make no further calls and tell the user.',
);

interface Cancellation {
  readonly id: string;
  /** Set once the cancellation has dropped a request, so that a later one with the same id is spared. */
  readonly heeded?: true;
}

function cancelKey({ principal, upstream }: Caller, run: string, requestId: string | number): string {
  // Without a session the caller is the whole scope, whatever a replica takes its run to be.
  return `cancel/${fingerprint(callerId(principal, upstream), sessionEnd(run) && run, requestId)}`;
}

/** One request that needs an approval. */
export class Waiter {
  readonly key: string;
  /** Why the request may no longer run, whatever is decided. */
  dropped: Refusal | undefined;
  /** Whether the request has waited for `approvals.wait`. */
  timedOut = false;
  #timer: NodeJS.Timeout | undefined;
  #resume: (() => void) | undefined;
  #woken = false;
  #earlier: { readonly id: string | undefined } | undefined;
  readonly #context: Context;
  readonly call: SupervisedCall;

  constructor(context: Context, call: SupervisedCall) {
    this.#context = context;
    this.call = call;
    this.key = cancelKey(call, call.run, call.requestId);
  }

  /** Looks for a cancellation from any replica. Resolves to the condition that none has come since. */
  async checkCancellation(): Promise<Step> {
    const { store, clock } = this.#context;
    const stored = await read<Cancellation>(store, this.key);
    // In a session ids are not reused, so a cancellation that overtook its request is still meant for it.
    const isForThis = sessionEnd(this.call.run) !== undefined && !stored?.value.heeded;
    this.#earlier ??= { id: isForThis ? undefined : stored?.value.id };
    if (!stored) return absent(this.key);
    if (stored.value.id !== this.#earlier.id) {
      this.dropped ??= CANCELLED;
      const heeded = put(this.key, { ...stored.value, heeded: true }, clock() + CANCELLATION_KEPT);
      await store.transact([stored.unchanged, heeded]);
    }
    return stored.unchanged;
  }

  /** Sleeps until the approval may have changed, or the wait is over. */
  async sleep(): Promise<void> {
    if (!this.#timer) {
      const signal = this.call.hold();
      if (signal.aborted) this.drop(CANCELLED);
      signal.addEventListener('abort', () => this.drop(CANCELLED), { once: true });
      this.#timer = setTimeout(() => this.timeOut(), this.#context.options.approvals.wait);
    }
    if (!this.#woken) await new Promise<void>((resolve) => (this.#resume = resolve));
    this.#woken = false;
  }

  wake(): void {
    this.#woken = true;
    this.#resume?.();
  }

  drop(why: Refusal): void {
    this.dropped ??= why;
    this.wake();
  }

  timeOut(): void {
    this.timedOut = true;
    this.wake();
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}

/** The requests that wait on this replica, and the way to cancel those that wait on any. */
export class Waiters {
  readonly #waiting = new Map<Waiter, Promise<unknown>>();
  readonly #unsent = new Set<string>();
  #dismissed = false;
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  async during<Result>(call: SupervisedCall, work: (waiter: Waiter) => Promise<Result>): Promise<Result> {
    const waiter = new Waiter(this.#context, call);
    if (this.#dismissed) waiter.timeOut();
    const done = work(waiter);
    this.#waiting.set(waiter, done);
    try {
      return await done;
    } finally {
      this.#waiting.delete(waiter);
      waiter.end();
    }
  }

  cancel(caller: Caller, run: string, requestId: string | number): void {
    const key = cancelKey(caller, run, requestId);
    this.#send(key);
    for (const waiter of this.#waiting.keys()) if (waiter.key === key) waiter.drop(CANCELLED);
  }

  /** A stop covers its caller in every session, so all of that caller's requests go. */
  stop({ id, principal, upstream }: Stop): void {
    const stopped = callerId(principal, upstream);
    for (const waiter of this.#waiting.keys()) {
      const { call } = waiter;
      if (call.run === id || callerId(call.principal, call.upstream) === stopped) waiter.drop(STOPPED);
    }
  }

  /** Has every request look at the store again, and tries again the cancellations that did not reach it. */
  wake(): void {
    for (const key of this.#unsent) this.#send(key);
    this.#unsent.clear();
    for (const waiter of this.#waiting.keys()) waiter.wake();
  }

  /** Ends the wait of every request. Their approvals stay, for a repeat to pick up. */
  async dismiss(): Promise<void> {
    this.#dismissed = true;
    for (const waiter of this.#waiting.keys()) waiter.timeOut();
    await Promise.allSettled(this.#waiting.values());
  }

  #send(key: string): void {
    const { store, clock, fault } = this.#context;
    const cancellation: Cancellation = { id: newId(clock()) };
    store.transact([put(key, cancellation, clock() + CANCELLATION_KEPT)]).catch((error: unknown) => {
      fault(error);
      if (this.#unsent.size < MAX_UNSENT) this.#unsent.add(key);
    });
  }
}
