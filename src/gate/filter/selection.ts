import { eachMember, members, SCALAR, WHOLE } from '../../mcp/json/select.ts';
import type { Selection } from '../../mcp/json/select.ts';
import { LISTS, META } from '../../mcp/vocabulary.ts';
import type { Recipient } from './filtering.ts';

const RELATED_TASK = members({}, { [META.relatedTask]: members({}, { taskId: SCALAR }) });
const RESOURCE = members({ uri: SCALAR });
const INPUT_REQUESTS = eachMember(members({ method: SCALAR, params: members({ mode: SCALAR }) }));

/** All that the filters read of a server's message. A member that is not named here is absent to them. */
function answerSelection(isPinned: boolean, contents = RESOURCE): Selection {
  const skill = isPinned
    ? WHOLE
    : members({ uri: SCALAR, resources: { items: RESOURCE } }, { frontmatter: SCALAR });
  const lists = LISTS.map(({ member, nameMember, kind, template, skill: isSkill }) => {
    if (isSkill) return [member, { items: skill }] as const;
    const isReadWhole = isPinned && (kind !== 'resource' || template);
    return [member, { items: isReadWhole ? WHOLE : members({ [nameMember]: SCALAR }) }] as const;
  });
  const common = { _meta: RELATED_TASK, inputRequests: INPUT_REQUESTS };
  return members({
    jsonrpc: SCALAR,
    id: SCALAR,
    method: SCALAR,
    error: members({}, { code: SCALAR }),
    params: members(
      { uri: SCALAR, taskId: SCALAR, progressToken: SCALAR },
      {
        ...common,
        mode: SCALAR,
        requestId: SCALAR,
        notifications: members({}, { taskIds: { items: SCALAR } }),
      },
    ),
    result: members(
      {
        ...Object.fromEntries(lists),
        skill,
        contents: { items: contents },
        capabilities: WHOLE,
        instructions: SCALAR,
        cacheScope: SCALAR,
      },
      {
        ...common,
        isError: SCALAR,
        supportedVersions: { items: SCALAR },
        resultType: SCALAR,
        requestState: SCALAR,
        taskId: SCALAR,
        task: members({}, { taskId: SCALAR }),
      },
    ),
  });
}

const ANSWER = answerSelection(false);
/** A definition is compared with its pin as a whole. */
const PINNED_ANSWER = answerSelection(true);
/** A pinned skill's file is compared with its digest. */
const SKILL_FILE_ANSWER = answerSelection(true, members({ uri: SCALAR, text: SCALAR, blob: SCALAR }));

export const selectionFor = ({ route, call }: Recipient): Selection =>
  call?.skillFile === undefined ? (route.pins ? PINNED_ANSWER : ANSWER) : SKILL_FILE_ANSWER;
