import type { Steps } from '../../core/async/slices.ts';
import type { Capability } from '../../core/capability.ts';
import { foldKey } from '../../core/text/fold.ts';
import { isObject, keysOf, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { REASONS } from '../../core/reasons.ts';
import { Refusal } from '../../core/refusal.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import { isRequestId } from '../../mcp/message.ts';
import type { Message } from '../../mcp/message.ts';
import { META, PASSED_EXTENSIONS, PROGRESS_TOKEN } from '../../mcp/vocabulary.ts';
import type { Continuation } from '../../supervision/supervision.ts';
import { LINK_INPUT } from '../reply/link-required.ts';
import { subjectOf } from './seals.ts';
import type { CallNote, Seals } from './seals.ts';
import { argumentsOf, headerOf, isStateless } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';
import type { Route } from '../settings.ts';

/** A request as it will go up: the original bytes, but for opened seals, refused client capabilities and an endpoint's names and progress tokens. */
export interface Outbound {
  body: Buffer | undefined;
  /** The tools that made the tasks that it names. The caller must be allowed to use them. */
  readonly taskTools: Capability[];
  /** What `Mcp-Name` must say, if the header's value was a seal. */
  taskId: string | undefined;
  continues: Continuation | undefined;
  resumes: { readonly id: string; readonly call: CallNote | undefined } | undefined;
}

const UNKNOWN_EVENT = new Refusal('unknown_event', 'there is no such event to resume from.');
export const UNKNOWN_TASK = new Refusal('unknown_task', 'there is no such task.');
const UNKNOWN_STATE = new Refusal(
  'unknown_state',
  'this requestState is not valid for this call, so start the call again.',
);
const UNKNOWN_REQUEST = new Refusal('unknown_request', 'this answers no request that was made of you.');
const ROOTS_DENIED = new Refusal('roots_denied', 'this server is not given roots.');

export function* unseal(context: RequestContext, seals: Seals): Steps<Outbound | Refusal> {
  const { message, access, session } = context;
  const outbound: Outbound = {
    body: message?.bytes,
    taskTools: [],
    taskId: undefined,
    continues: undefined,
    resumes: undefined,
  };
  if (!message) {
    const sealed = isStateless(context) ? undefined : headerOf(context, 'last-event-id');
    outbound.resumes = sealed ? seals.openEvent(access, session, sealed) : undefined;
    return sealed && !outbound.resumes ? UNKNOWN_EVENT : outbound;
  }
  const opening = { context, message, seals, outbound, edits: new JsonEdits() };
  const refusal =
    openAnswer(opening) ?? openTasks(opening) ?? openState(opening) ?? (yield* checkRoots(opening));
  if (refusal) return refusal;
  const { route, renamed } = context;
  if (renamed) opening.edits.set(renamed.path, renamed.name);
  const token = route.sharedNames && valueAt(message.body, PROGRESS_TOKEN);
  if (isRequestId(token)) opening.edits.set(PROGRESS_TOKEN, seals.sealProgress(access, session, token));
  // The call is new to the server, since it was the gateway that asked for a link.
  if (valueAt(message.params, ['inputResponses', LINK_INPUT]))
    opening.edits.remove(['params', 'inputResponses']);
  trimCapabilities(route, message.body, ['params', 'capabilities'], opening.edits);
  trimCapabilities(route, message.body, ['params', '_meta', META.clientCapabilities], opening.edits);
  if (!opening.edits.empty) outbound.body = yield* opening.edits.applyTo(message.bytes);
  return outbound;
}

interface Opening {
  readonly context: RequestContext;
  readonly message: Message;
  readonly seals: Seals;
  readonly outbound: Outbound;
  readonly edits: JsonEdits;
}

function openAnswer({ context, message, seals, edits }: Opening): Refusal | undefined {
  if (message.method !== undefined) return undefined;
  const id =
    typeof message.id === 'string'
      ? seals.openRequest(context.access, context.session, message.id)
      : undefined;
  if (id === undefined) return UNKNOWN_REQUEST;
  edits.set(['id'], id);
  return undefined;
}

function openTasks({ context, message, seals, outbound, edits }: Opening): Refusal | undefined {
  const { access, session, intent } = context;
  const open = (path: Path, sealed: Json | undefined) => {
    const task = typeof sealed === 'string' ? seals.openTask(access, session, sealed) : undefined;
    if (task) {
      edits.set(path, task.id);
      outbound.taskTools.push({ kind: 'tool', name: task.tool });
    }
    return task?.id;
  };
  if (intent.method.routedBy === 'taskId') {
    outbound.taskId = open(['params', 'taskId'], message.params.taskId);
    if (outbound.taskId === undefined) return UNKNOWN_TASK;
  }
  const watched = intent.method.listens && valueAt(message.params, ['notifications', 'taskIds']);
  if (watched) {
    const all =
      Array.isArray(watched) &&
      watched.every((each, at) => open(['params', 'notifications', 'taskIds', at], each) !== undefined);
    if (!all) return UNKNOWN_TASK;
  }
  const path = [message.method === undefined ? 'result' : 'params', '_meta', META.relatedTask, 'taskId'];
  const related = valueAt(message.body, path);
  // In an answer or a notification, a task that is not sealed is one that the client itself runs.
  const mustOpen = message.method !== undefined && message.id !== undefined;
  return related !== undefined && open(path, related) === undefined && mustOpen ? UNKNOWN_TASK : undefined;
}

function openState({ context, message, seals, outbound, edits }: Opening): Refusal | undefined {
  const { requestState: sealed } = message.params;
  if (sealed === undefined || sealed === null) return undefined;
  const [capability] = context.intent.capabilities;
  if (!context.intent.method.call || !capability || typeof sealed !== 'string') return UNKNOWN_STATE;
  const opened = seals.openState(context.access, subjectOf(capability, argumentsOf(context)), sealed);
  if (!opened) return UNKNOWN_STATE;
  if (opened.state === undefined) edits.remove(['params', 'requestState']);
  else edits.set(['params', 'requestState'], opened.state);
  outbound.continues = opened.continues;
  return undefined;
}

/** A client's roots can widen what a file server exposes, whether or not the server was told to ask for them. */
function* checkRoots({ context, message, edits }: Opening): Steps<Refusal | undefined> {
  if (context.route.roots) return undefined;
  const { result } = message.body;
  if (isObject(result) && (yield* hasRoots(result))) {
    // The server hears what a client without roots would say, and does not wait in vain.
    edits.remove(['result']);
    edits.set(['error'], { code: REASONS.method_not_found.code, message: 'Roots are not supported.' });
  }
  const { inputResponses } = message.params;
  if (!isObject(inputResponses)) return undefined;
  for (const key of keysOf(inputResponses)) {
    const answer = inputResponses[key];
    if (isObject(answer) && (yield* hasRoots(answer))) return ROOTS_DENIED;
    yield;
  }
  return undefined;
}

function* hasRoots(answer: JsonObject): Steps<boolean> {
  for (const key of keysOf(answer)) {
    if (foldKey(key) === 'roots') return true;
    yield;
  }
  return false;
}

export function trimCapabilities(
  route: Route,
  message: JsonObject,
  path: readonly string[],
  edits: JsonEdits,
): void {
  const capabilities = valueAt(message, path);
  if (!isObject(capabilities)) return;
  if (!route.roots && 'roots' in capabilities) edits.remove([...path, 'roots']);
  const { elicitation } = capabilities;
  if (isObject(elicitation) && 'url' in elicitation && !route.upstream.tellsCallersApart) {
    // An `elicitation` without a mode would declare form mode.
    edits.remove('form' in elicitation ? [...path, 'elicitation', 'url'] : [...path, 'elicitation']);
  }
  for (const name of isObject(capabilities.extensions) ? keysOf(capabilities.extensions) : []) {
    if (!PASSED_EXTENSIONS.has(name)) edits.remove([...path, 'extensions', name]);
  }
}
