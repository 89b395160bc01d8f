import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { isStateless } from '../../gate/request/context.ts';
import { VERSIONS } from '../../mcp/eras.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import { agreeVersion, SERVER_INFO } from '../../upstream/eras/greetings.ts';
import { usableMembers } from './fan-out.ts';
import type { HubRequest } from './hub-request.ts';

/** Claude Code cuts a server's instructions off here. */
const MAX_INSTRUCTIONS = 2048;
/** Less room than this would hold no sentence of a member's own. */
const MIN_SHARE = 60;

/** The result of `initialize` or `server/discover`: what the caller's members offer, together. */
export async function greetingOf(
  { request, gate, catalogues, directory }: HubRequest,
  declared: string,
): Promise<JsonObject> {
  const { context } = request;
  const members = await Promise.all(
    usableMembers(context, gate).map(async (member) => ({
      ...member,
      ...(await catalogues.get(member, declared)),
    })),
  );
  // The gateway itself announces changes, and a member that is down now may be back later.
  const own = Object.fromEntries(context.access.kinds.map((kind) => [PLURAL[kind], { listChanged: true }]));
  const capabilities = members.reduce<Json>(
    (all, { catalogue }) => union(all, catalogue?.capabilities ?? {}),
    own,
  );
  const instructions = instructionsOf(
    members.map(({ route: { name }, catalogue }) => ({
      name,
      prefix: directory.members.get(name)?.prefix ?? '',
      text: catalogue?.instructions?.trim() ?? '',
    })),
  );
  const serverInfo = { name: context.endpoint.name, version: '1' };
  return isStateless(context)
    ? {
        supportedVersions: [...VERSIONS].reverse(),
        capabilities,
        instructions,
        _meta: { [SERVER_INFO]: serverInfo },
      }
    : {
        protocolVersion: agreeVersion(context.message?.params.protocolVersion),
        capabilities,
        instructions,
        serverInfo,
      };
}

function union(a: Json, b: Json | undefined): Json {
  if (!isObject(a) || !isObject(b)) return a || (b ?? a);
  const keys = [...new Set([...Object.keys(a), ...Object.keys(b)])];
  return Object.fromEntries(
    keys.map((key) => [key, Object.hasOwn(a, key) ? union(a[key] ?? null, b[key]) : b[key]]),
  );
}

/** An index of the members, and then their own instructions. What a short one leaves of its share goes to the longer ones. */
function instructionsOf(
  members: readonly { name: string; prefix: string; text: string }[],
): string | undefined {
  if (members.length === 0) return undefined;
  const named = members.map(({ name, prefix }) => (prefix ? `${name} (${prefix}*)` : name));
  const index = cut(
    `The tools here come from these servers, whose names for them lack the prefix: ${named.join(', ')}.`,
    MAX_INSTRUCTIONS,
  );
  const parts = members
    .filter(({ text }) => text)
    .map(({ name, text }) => ({ text: `\n\n## ${name}\n${text}` }));
  let room = MAX_INSTRUCTIONS - index.length;
  for (const [done, part] of parts.toSorted((a, b) => a.text.length - b.text.length).entries()) {
    const share = Math.floor(room / (parts.length - done));
    part.text = part.text.length <= share || share >= MIN_SHARE ? cut(part.text, share) : '';
    room -= part.text.length;
  }
  return index + parts.map(({ text }) => text).join('');
}

const cut = (text: string, length: number) =>
  text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`;
