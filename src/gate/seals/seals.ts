import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Capability } from '../../core/capability.ts';
import { DAY, HOUR } from '../../core/clock.ts';
import type { Clock } from '../../core/clock.ts';
import { canonicalJson } from '../../core/canonical-json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Keyring } from '../../core/keyring.ts';
import { principalKey } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { RequestId } from '../../mcp/message.ts';
import { normalise } from '../../mcp/uri.ts';
import type { AuthorizedCall } from '../../policy/evaluate/evaluate.ts';
import type { Caller, Continuation, Session } from '../../supervision/supervision.ts';
import { sameOwner } from '../request/context.ts';

/** What an answer's filters need to know of the call. It travels in event ids, so a resumed stream has it too. */
export interface CallNote {
  readonly callId: string;
  readonly requestId: RequestId;
  readonly tool: string | undefined;
  /** The URI that is read, if it lies in a pinned skill. */
  readonly skillFile?: string | undefined;
  /** See `subjectOf`. */
  readonly subject: string;
  readonly approvedBy: Actor | undefined;
}

/** What each kind of seal holds. */
interface Contents {
  session: Session;
  event: { id: string; call: CallNote | undefined };
  task: { id: string; tool: string };
  state: { state: string | undefined; continues: Continuation };
  request: { id: RequestId };
  progress: { token: RequestId };
}

const STATE_LIFETIME = HOUR;
const HANDLE_LIFETIME = 30 * DAY;

/** Stands for one capability with one set of arguments. */
export function subjectOf(capability: Capability, args: JsonObject): string {
  // Servers give a resource back under its normalised URI.
  const name = capability.kind === 'resource' ? normalise(capability.name) : capability.name;
  return hash('sha256', `["${capability.kind}",${canonicalJson(name)},${canonicalJson(args)}]`, 'base64url');
}

/** The note of a call that is being made. Most answers need no seal, so its subject is hashed only on demand. */
export class LiveNote implements CallNote {
  readonly tool: string | undefined;
  readonly skillFile: string | undefined;
  #subject: string | AuthorizedCall;
  readonly callId: string;
  readonly requestId: RequestId;
  readonly approvedBy: Actor | undefined;

  constructor(callId: string, requestId: RequestId, approvedBy: Actor | undefined, call: AuthorizedCall) {
    this.callId = callId;
    this.requestId = requestId;
    this.approvedBy = approvedBy;
    this.#subject = call;
    this.tool = call.capability.kind === 'tool' ? call.capability.name : undefined;
    this.skillFile = call.requirement.skills?.length ? call.capability.name : undefined;
  }

  get subject(): string {
    return this.detach();
  }

  /** Hashes the subject now, and lets go of the arguments. */
  detach(): string {
    const call = this.#subject;
    return (this.#subject = typeof call === 'string' ? call : subjectOf(call.capability, call.args));
  }

  toJSON(): CallNote {
    const { callId, requestId, tool, skillFile, subject, approvedBy } = this;
    return { callId, requestId, tool, skillFile, subject, approvedBy };
  }
}

/** Ties the handles that an upstream gives out to one principal on that upstream. To anyone else they open as nothing. */
export class Seals {
  /** Opening costs microseconds, and every request of a session repeats it. */
  readonly #sessions = new LRUCache<string, { caller: Caller; session: Session }>({ max: 10_000 });
  /** A notification names only the task, so the seal that its client knows it by is remembered. */
  readonly #tasks = new LRUCache<string, { sealed: string; tool: string }>({ max: 10_000 });
  /** Who was last sent each id of a server's request, where no session keeps callers' ids apart. */
  readonly #asked = new LRUCache<string, string>({ max: 10_000 });
  readonly #keyring: Keyring;
  readonly #clock: Clock;

  constructor(keyring: Keyring, clock: Clock) {
    this.#keyring = keyring;
    this.#clock = clock;
  }

  sealSession(caller: Caller, session: Session): string {
    return this.#seal('session', caller, '', session, session.expiresAt);
  }

  openSession(caller: Caller, sealed: string): Session | undefined {
    const known = this.#sessions.get(sealed);
    if (known && sameOwner(known.caller, caller) && this.#clock() < known.session.expiresAt)
      return known.session;
    const session = this.#open('session', caller, '', sealed);
    if (session)
      this.#sessions.set(sealed, {
        caller: { principal: caller.principal, upstream: caller.upstream },
        session,
      });
    return session;
  }

  sealEvent(caller: Caller, session: Session | undefined, id: string, call: CallNote | undefined): string {
    return this.#seal('event', caller, session?.run, { id, call }, this.#clock() + HANDLE_LIFETIME);
  }

  openEvent(caller: Caller, session: Session | undefined, sealed: string): Contents['event'] | undefined {
    return this.#open('event', caller, session?.run, sealed);
  }

  sealTask(caller: Caller, session: Session | undefined, id: string, tool: string): string {
    const sealed = this.#seal('task', caller, '', { id, tool }, this.#endOf(DAY) + HANDLE_LIFETIME);
    this.#tasks.set(taskKey(caller, session, id), { sealed, tool });
    return sealed;
  }

  openTask(caller: Caller, session: Session | undefined, sealed: string): Contents['task'] | undefined {
    const task = this.#open('task', caller, '', sealed);
    if (task) this.#tasks.set(taskKey(caller, session, task.id), { sealed, tool: task.tool });
    return task;
  }

  /** The seal of a task that this caller made or asked about through this replica. */
  knownTask(caller: Caller, session: Session | undefined, id: string) {
    return this.#tasks.get(taskKey(caller, session, id));
  }

  sealState(caller: Caller, { callId, subject, approvedBy }: CallNote, state: string | undefined): string {
    const expiresAt = this.#clock() + STATE_LIFETIME;
    return this.#seal(
      'state',
      caller,
      subject,
      { state, continues: { id: callId, approvedBy, expiresAt } },
      expiresAt,
    );
  }

  openState(caller: Caller, subject: string, sealed: string): Contents['state'] | undefined {
    return this.#open('state', caller, subject, sealed);
  }

  /** For a request that the server makes of the client. */
  sealRequest(caller: Caller, session: Session | undefined, id: RequestId): string {
    if (!session) this.#asked.set(JSON.stringify([caller.upstream, id]), principalKey(caller.principal));
    return this.#seal('request', caller, session?.run, { id }, this.#endOf(session ? DAY : HOUR));
  }

  openRequest(caller: Caller, session: Session | undefined, sealed: string): RequestId | undefined {
    const id = this.#open('request', caller, session?.run, sealed)?.id;
    const asked = session ? undefined : this.#asked.get(JSON.stringify([caller.upstream, id]));
    return asked === undefined || asked === principalKey(caller.principal) ? id : undefined;
  }

  /** Clients count their progress tokens up, so one member of an endpoint could guess those of the others. */
  sealProgress(caller: Caller, session: Session | undefined, token: RequestId): string {
    return this.#seal('progress', caller, session?.run, { token }, this.#endOf(DAY) + HANDLE_LIFETIME);
  }

  openProgress(caller: Caller, session: Session | undefined, sealed: string): RequestId | undefined {
    return this.#open('progress', caller, session?.run, sealed)?.token;
  }

  /** The end of the next period. A value that is sent twice, as a cancelled request's id is, then gets the same seal. */
  #endOf(period: number): number {
    return Math.ceil(this.#clock() / period + 1) * period;
  }

  #seal<Kind extends keyof Contents>(
    kind: Kind,
    caller: Caller,
    scope: string | undefined,
    contents: Contents[Kind],
    expiresAt: number,
  ): string {
    return this.#keyring.seal(binding(kind, caller, scope), JSON.stringify([expiresAt, contents]));
  }

  #open<Kind extends keyof Contents>(
    kind: Kind,
    caller: Caller,
    scope: string | undefined,
    sealed: string,
  ): Contents[Kind] | undefined {
    const text = this.#keyring.open(binding(kind, caller, scope), sealed);
    if (text === undefined) return undefined;
    const [expiresAt, contents] = JSON.parse(text) as [number, Contents[Kind]];
    return this.#clock() < expiresAt ? contents : undefined;
  }
}

function binding(kind: string, { principal, upstream }: Caller, scope = ''): string {
  return JSON.stringify([`${kind}/1`, upstream, principal.issuer, principal.sub, scope]);
}

const taskKey = (caller: Caller, session: Session | undefined, id: string) =>
  binding('task', caller, session?.run) + id;
