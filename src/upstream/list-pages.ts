import { ProtocolError } from '@modelcontextprotocol/client';
import type { Client } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { canonicalJson } from '../core/canonical-json.ts';
import type { Capability } from '../core/capability.ts';
import { SECOND } from '../core/clock.ts';
import { isObject } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';
import { isSkillUri } from '../mcp/skills.ts';
import { capabilityOf, SKILLS } from '../mcp/vocabulary.ts';
import type { List } from '../mcp/vocabulary.ts';

export interface Listed {
  readonly capability: Capability;
  readonly definition: JsonObject;
}

export const REQUEST_OPTIONS = { timeout: 20 * SECOND };

const MAX_PAGES = 10_000;
const MAX_DEFINITIONS = 100_000;
/** A file server can list without end, and plain resources are not pinned, so the rest are left unread. */
const MAX_RESOURCES = 10_000;
const MAX_UNLISTED_SKILLS = 1000;
const METHOD_NOT_FOUND = -32601;
const INTERNAL_ERROR = -32603;

/** Definitions are kept whole. The client's own schemas would drop the members that they do not know. */
const page = z.looseObject({ nextCursor: z.string().nullish() });

export const isPlain = ({ kind, template, skill }: List) => kind === 'resource' && !template && !skill;

export async function readList(
  client: Client,
  list: List,
  onPage: (count: number) => void,
): Promise<Listed[]> {
  const found: Listed[] = [];
  const cursors = new Set<string>();
  let cursor: string | undefined;
  while (cursors.size < MAX_PAGES && found.length <= MAX_DEFINITIONS) {
    const result = await client
      .request({ method: list.method, params: { cursor } }, page, REQUEST_OPTIONS)
      .catch((error: unknown) => {
        // A server may offer resources and have no templates.
        if ((error as { code?: unknown }).code !== METHOD_NOT_FOUND) throw error;
      });
    const items = result?.[list.member];
    const before = found.length;
    for (const definition of Array.isArray(items) ? items.filter(isObject) : []) {
      const capability = capabilityOf(list, definition);
      if (capability) found.push({ capability, definition });
    }
    onPage(found.length - before);
    cursor = result?.nextCursor ?? undefined;
    if (cursor === undefined || (isPlain(list) && found.length >= MAX_RESOURCES)) return found;
    // An empty cursor is a cursor, but some servers end each list with one, so the repeated page is dropped.
    if (cursor === '' && cursors.has(''))
      return [...new Map(found.map((each) => [canonicalJson(each.definition), each])).values()];
    if (cursors.has(cursor)) throw new Error(`${list.method} gives the same cursor again and again`);
    cursors.add(cursor);
  }
  throw new Error(`${list.method} has more than ${MAX_PAGES} pages or ${MAX_DEFINITIONS} definitions`);
}

/** The skills that `skills/list` leaves out (Skills, "Listing Skills"), but that `wanted`, a resource or the instructions name. */
export async function readUnlistedSkills(
  client: Client,
  listed: readonly Listed[],
  wanted: readonly string[],
): Promise<Listed[]> {
  const capabilities = listed.map(({ capability }) => capability);
  const resources = capabilities.flatMap(({ kind, name, template }) =>
    kind === 'resource' && !template ? name : [],
  );
  const words = (client.getInstructions() ?? '').split(/[\s"'`<>()[\],;]+|[.:](?:\s|$)/);
  const named = new Set(
    [...wanted, ...resources, ...words].filter((uri) => isSkillUri(uri) && URL.canParse(uri)),
  );
  for (const { name, skill } of capabilities) if (skill) named.delete(name);
  const found: Listed[] = [];
  for (const uri of named.values().take(MAX_UNLISTED_SKILLS)) {
    const result = await client
      .request({ method: 'skills/get', params: { uri } }, page, REQUEST_OPTIONS)
      .catch((error: unknown) => {
        // The server's answer for a URI that is not a skill is an error.
        if (!(error instanceof ProtocolError) || error.code === INTERNAL_ERROR) throw error;
      });
    const definition = isObject(result?.skill) ? result.skill : {};
    const capability = capabilityOf(SKILLS, definition);
    if (capability?.name === uri) found.push({ capability, definition });
  }
  return found;
}
