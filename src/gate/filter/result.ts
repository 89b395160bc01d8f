import type { Steps } from '../../core/async/slices.ts';
import { isObject, valueAt } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import { LISTS } from '../../mcp/vocabulary.ts';
import { filterCapabilities, filterInstructions, filterVersions } from './capabilities.ts';
import { sealRelatedTask, sealTask } from './filtering.ts';
import type { Filtering } from './filtering.ts';
import { filterContents, filterDefinition, filterSkill } from './lists.ts';

/** `false` if the result cannot be made safe to show, or a refusal that the caller gets in its place. */
type MemberVerdict = boolean | Refusal;
type MemberFilter = (result: JsonObject, filtering: Filtering) => MemberVerdict | void | Steps<MemberVerdict>;

/** What is done about each member of a result. Any other stays as it is. */
const MEMBERS = new Map<string, MemberFilter>([
  ...LISTS.map(
    (list) =>
      [
        list.member,
        keepItems(list.member, (item, filtering, path) => filterDefinition(list, item, filtering, path)),
      ] as const,
  ),
  ['skill', filterSkill],
  ['contents', keepItems('contents', filterContents)],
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

export function* filterResult(result: JsonObject, filtering: Filtering): Steps<MemberVerdict> {
  for (const member in result) {
    const given = MEMBERS.get(member)?.(result, filtering);
    const verdict = typeof given === 'object' && !(given instanceof Refusal) ? yield* given : given;
    if (verdict === false || verdict instanceof Refusal) return verdict;
  }
  return true;
}

function keepItems(
  member: string,
  shown: (item: JsonObject, filtering: Filtering, path: Path) => MemberVerdict,
): MemberFilter {
  return function* ({ [member]: items }, filtering) {
    if (!Array.isArray(items)) return !isObject(items);
    for (const [at, item] of items.entries()) {
      const path = ['result', member, at];
      const verdict = isObject(item) && shown(item, filtering, path);
      if (verdict instanceof Refusal) return verdict;
      if (!verdict) filtering.edits.remove(path);
      yield;
    }
    return true;
  };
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
