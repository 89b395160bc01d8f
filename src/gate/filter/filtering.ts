import { valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { REASONS } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import type { JsonEdits } from '../../mcp/json/edit.ts';
import { META } from '../../mcp/vocabulary.ts';
import type { CallNote, Seals } from '../seals/seals.ts';
import type { RequestContext } from '../request/context.ts';

/** Who gets the answer, and what the stream is known to be about. */
export interface Recipient extends Pick<RequestContext, 'access' | 'route' | 'session'> {
  readonly seals: Seals;
  readonly stateless: boolean;
  readonly call: CallNote | undefined;
}

/** One message on its way through the filters. */
export interface Filtering {
  readonly recipient: Recipient;
  /** The call that the message belongs to, if that is known. */
  readonly call: CallNote | undefined;
  readonly edits: JsonEdits;
}

export const RELATED_TASK = ['_meta', META.relatedTask, 'taskId'];

/** Turns an answer into the error of a refusal. */
export function withholdResult({ reason: own, message, particulars }: Refusal, edits: JsonEdits): void {
  const reason = particulars.concealed || REASONS[own].concealed ? 'policy_denied' : own;
  const { code, error } = REASONS[reason];
  edits.remove(['result']);
  edits.set(['error'], { code, message: `${reason}: ${message}`, data: { error, reason } });
}

/** Returns false for a task that cannot be traced to a tool that this caller may use. */
export function sealTask(id: Json | undefined, path: Path, { recipient, call, edits }: Filtering): boolean {
  if (typeof id !== 'string') return true;
  const { seals, access, session } = recipient;
  if (call?.tool !== undefined) {
    edits.set(path, seals.sealTask(access, session, id, call.tool));
    return true;
  }
  const task = seals.knownTask(access, session, id);
  if (task) edits.set(path, task.sealed);
  return task !== undefined && !(access.permit({ kind: 'tool', name: task.tool }) instanceof Refusal);
}

/** An id that is not known here stays: it may be a task that the client runs, and unsealed it opens nothing. */
export function sealRelatedTask(holder: JsonObject, member: 'params' | 'result', filtering: Filtering): void {
  sealTask(valueAt(holder, RELATED_TASK), [member, ...RELATED_TASK], filtering);
}
