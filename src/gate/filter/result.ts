import type { Steps } from '../../core/async/slices.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { Refusal } from '../../core/refusal.ts';
import { capabilityOf, LISTS } from '../../mcp/vocabulary.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { filterCapabilities, filterInstructions, filterVersions } from './capabilities.ts';
import { sealRelatedTask, sealTask } from './filtering.ts';
import type { Filtering } from './filtering.ts';
import { checkResource } from '../authorize/resources.ts';
import { subjectOf } from '../seals/seals.ts';

/** Returns false if the result cannot be made safe to show. */
type MemberFilter = (result: JsonObject, filtering: Filtering) => boolean | void | Steps<boolean>;

/** What is done about each member of a result. Any other stays as it is. */
const MEMBERS = new Map<string, MemberFilter>([
  ...LISTS.map(
    (list) =>
      [
        list.member,
        keepItems(list.member, (item, filtering, at) => isListed(list, item, filtering, at)),
      ] as const,
  ),
  ['contents', keepItems('contents', mayRead)],
  ['capabilities', filterCapabilities],
  ['instructions', filterInstructions],
  ['supportedVersions', filterVersions],
  ['cacheScope', (_, { edits }) => edits.set(['result', 'cacheScope'], 'private')],
  ['resultType', sealState],
  ['requestState', dropStrayState],
  ['taskId', ({ taskId }, filtering) => sealTask(taskId, ['result', 'taskId'], filtering)],
  [
    'task',
    ({ task }, filtering) => sealTask(valueAt(task, ['taskId']), ['result', 'task', 'taskId'], filtering),
  ],
  ['_meta', (result, filtering) => sealRelatedTask(result, 'result', filtering)],
]);

export function* filterResult(result: JsonObject, filtering: Filtering): Steps<boolean> {
  for (const member in result) {
    const verdict = MEMBERS.get(member)?.(result, filtering);
    if ((typeof verdict === 'object' ? yield* verdict : verdict) === false) return false;
  }
  return true;
}

function keepItems(
  member: string,
  shown: (item: JsonObject, filtering: Filtering, at: number) => boolean,
): MemberFilter {
  return function* ({ [member]: items }, filtering) {
    if (!Array.isArray(items)) return !isObject(items);
    for (const [at, item] of items.entries()) {
      if (!isObject(item) || !shown(item, filtering, at)) filtering.edits.remove(['result', member, at]);
      yield;
    }
    return true;
  };
}

function isListed(list: List, definition: JsonObject, { recipient, edits }: Filtering, at: number): boolean {
  const { access, route } = recipient;
  const capability = capabilityOf(list, definition);
  if (!capability) return false;
  // The pins see every definition, whoever is asking.
  const shown = route.pins ? route.pins.show(capability, definition) : definition;
  if (!shown || access.permit(capability) instanceof Refusal) return false;
  for (const [member, value] of shown === definition ? [] : Object.entries(shown)) {
    if (value === undefined) edits.remove(['result', list.member, at, member]);
    else if (value !== definition[member]) edits.set(['result', list.member, at, member], value);
  }
  return true;
}

function mayRead({ uri }: JsonObject, { recipient, call }: Filtering): boolean {
  if (typeof uri !== 'string') return false;
  return (
    call?.subject === subjectOf({ kind: 'resource', name: uri }, {}) || !checkResource(recipient, uri, 'read')
  );
}

/** Even where the upstream keeps no state, the seal lets the retry inherit the call's charge. */
function sealState({ resultType, requestState }: JsonObject, { recipient, call, edits }: Filtering): void {
  if (!call || resultType !== 'input_required') return;
  const state = typeof requestState === 'string' ? requestState : undefined;
  edits.set(['result', 'requestState'], recipient.seals.sealState(recipient.access, call, state));
}

function dropStrayState({ resultType }: JsonObject, { call, edits }: Filtering): void {
  if (!call || resultType !== 'input_required') edits.remove(['result', 'requestState']);
}
