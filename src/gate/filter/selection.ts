import { members, SCALAR, WHOLE } from '../../mcp/json/select.ts';
import type { Selection } from '../../mcp/json/select.ts';
import { LISTS, META } from '../../mcp/vocabulary.ts';

const RELATED_TASK = members({}, { [META.relatedTask]: members({}, { taskId: SCALAR }) });

/** All that the filters read of a server's message. A member that is not named here is absent to them. */
function answerSelection(isPinned: boolean): Selection {
  const lists = LISTS.map(({ member, nameMember, kind, template }) => {
    const isReadWhole = isPinned && (kind !== 'resource' || template);
    return [member, { items: isReadWhole ? WHOLE : members({ [nameMember]: SCALAR }) }] as const;
  });
  const common = { _meta: RELATED_TASK, inputRequests: WHOLE };
  return members({
    jsonrpc: SCALAR,
    id: SCALAR,
    method: SCALAR,
    error: members({}, { code: SCALAR }),
    params: members(
      { uri: SCALAR, taskId: SCALAR },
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
        contents: { items: members({ uri: SCALAR }) },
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

export const ANSWER = answerSelection(false);
/** A definition is compared with its pin as a whole. */
export const PINNED_ANSWER = answerSelection(true);
