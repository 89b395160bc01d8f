import type { Steps } from '../../core/async/slices.ts';
import type { JsonObject } from '../../core/json.ts';
import { principalKey } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import type { RequestContext } from '../../gate/request/context.ts';
import { JsonEdits } from '../../mcp/json/edit.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { categoryOf } from '../../core/capability.ts';
import type { Directory } from '../naming/directory.ts';
import { declaredBy } from '../sessions/client-session.ts';
import { MEMBER_WAIT, usableMembers } from './fan-out.ts';
import type { MemberCaller } from './fan-out.ts';
import { openMembers, resultFor } from './hub-request.ts';
import type { HubRequest } from './hub-request.ts';
import { MemberReader } from './member-reader.ts';
import type { ListItem } from './member-reader.ts';

/** Where each member that has more to list goes on. */
type MemberCursors = Record<string, string>;

interface MemberList {
  readonly member: MemberCaller;
  /** Absent if nothing is known but what the lock says. */
  readonly items: readonly ListItem[] | undefined;
  readonly current: boolean;
}

const UNKNOWN_CURSOR = new Refusal(
  'invalid_params',
  'this cursor is not valid, so list again from the start.',
);
const MAX_CURSOR = 8192;
const COMMA = Buffer.from(',');

/** A member's items under their public names, joined by commas, for as long as neither of the two changes. */
const renderings = new WeakMap<Directory, WeakMap<readonly ListItem[], Buffer>>();

/** Tools, prompts or templates, in one page. A member is asked in the client's own session if that has one with it. */
export async function wholeList(hub: HubRequest, list: List): Promise<Buffer | Refusal> {
  const { context } = hub.request;
  if (context.message?.params.cursor) return UNKNOWN_CURSOR;
  const declared = declaredBy(context);
  const open = new Set((await openMembers(hub)).map(({ route }) => route.name));
  const parts = membersFor(hub, list).map(async (member): Promise<MemberList> => {
    const known = hub.catalogues.get(member, declared);
    using reader = open.has(member.route.name) ? new MemberReader(member, MEMBER_WAIT) : undefined;
    const live = reader && (await reader.all(list));
    if (live) return { member, items: live, current: true };
    const { catalogue, current } = await known;
    return { member, items: catalogue?.lists.get(list), current: current && !reader };
  });
  return context.lease.run(merge(hub, list, await Promise.all(parts), {}));
}

/** Resources or skills: a page of each member that has more, and later several, so that 1,000 fit in `MAX_PAGES`. */
export async function pagedList(hub: HubRequest, list: List): Promise<Buffer | Refusal> {
  const { context } = hub.request;
  const { keyring } = hub.gate.services;
  const binding = JSON.stringify([
    'cursor/1',
    context.endpoint.name,
    list.method,
    principalKey(context.access.principal),
  ]);
  const sealed = context.message?.params.cursor;
  const opened = typeof sealed === 'string' ? keyring.open(binding, sealed) : undefined;
  if (sealed && opened === undefined) return UNKNOWN_CURSOR;
  const cursors = opened === undefined ? undefined : (JSON.parse(opened) as MemberCursors);
  const next: MemberCursors = {};
  const asked = membersFor(hub, list).filter(({ route }) => !cursors || Object.hasOwn(cursors, route.name));
  const parts = asked.map(async (member): Promise<MemberList> => {
    using reader = new MemberReader(member, MEMBER_WAIT);
    const cursor = cursors?.[member.route.name];
    const page = await reader.pages(list, cursor, Math.ceil(pageOf(cursors) / 2));
    const { nextCursor } = page ?? {};
    if (nextCursor && nextCursor !== cursor && nextCursor.length <= MAX_CURSOR && pageOf(cursors) < MAX_PAGES)
      next[member.route.name] = nextCursor;
    return { member, items: page?.items ?? [], current: page !== undefined };
  });
  const lists = await Promise.all(parts);
  const hasMore = Object.keys(next).length > 0;
  const nextCursor = hasMore
    ? keyring.seal(binding, JSON.stringify({ ...next, [PAGE]: `${pageOf(cursors) + 1}` }))
    : undefined;
  return context.lease.run(merge(hub, list, lists, { nextCursor }));
}

/** A cursor counts its pages under a key that no member can have, so a member that pages for ever is cut off. */
const PAGE = '#';
/** The official client fails a longer list as a whole. */
const MAX_PAGES = 64;
const pageOf = (cursors: MemberCursors | undefined) => Number(cursors?.[PAGE] ?? 1);

const membersFor = ({ request, gate }: HubRequest, { kind }: List) =>
  usableMembers(request.context, gate).filter(({ access }) => access.kinds.includes(kind));

function* merge(hub: HubRequest, list: List, parts: readonly MemberList[], more: JsonObject): Steps<Buffer> {
  const { directory, request, gate } = hub;
  const rendered = renderings.getOrInsertComputed(directory, () => new WeakMap());
  const pieces: Buffer[] = [];
  for (const { member, items: known, current } of parts) {
    const { name } = member.route;
    if (!current) gate.services.metrics.staleList(request.context.endpoint.name, name);
    const items = known ?? (yield* pinnedItems(directory, member, list));
    const piece = rendered.get(items) ?? (yield* render(directory, name, items));
    rendered.set(items, piece);
    if (piece.length > 0) pieces.push(COMMA, piece);
  }
  return around(request.context, { ...more, [list.member]: [] }, pieces.slice(1));
}

/** The list is the result's last member, so its items go before the last three bytes. */
function around(context: RequestContext, result: JsonObject, pieces: readonly Buffer[]): Buffer {
  const empty = resultFor(context, result);
  return Buffer.concat([empty.subarray(0, -3), ...pieces, empty.subarray(-3)]);
}

/** An item whose public name belongs to another is left out, since no call would reach it. */
function* render(directory: Directory, upstream: string, items: readonly ListItem[]): Steps<Buffer> {
  const pieces: Buffer[] = [];
  const seen = new Set<string>();
  for (const { capability, bytes } of items) {
    yield;
    const name = directory.nameOf(upstream, capability);
    if (name === undefined || seen.has(name)) continue;
    seen.add(name);
    const description = directory.descriptionOf(upstream, capability);
    const edits = new JsonEdits();
    if (name !== capability.name) edits.set(['name'], name);
    if (description !== undefined) edits.set(['description'], description);
    pieces.push(COMMA, yield* edits.applyTo(bytes));
  }
  return Buffer.concat(pieces.slice(1));
}

/** The latest pinned variant of each definition that the caller may see, and that is not known to have changed. */
function* pinnedItems(
  directory: Directory,
  { route, access, gate }: MemberCaller,
  list: List,
): Steps<ListItem[]> {
  const items = new Map<string, ListItem>();
  for (const { capability, definition } of directory.members.get(route.name)?.pinned ?? []) {
    if (categoryOf(capability) !== categoryOf({ ...list, name: '' })) continue;
    if (access.permit(capability) instanceof Refusal || route.pins?.statusOf(capability) === 'changed')
      continue;
    const bytes = yield* gate.services.masker.maskJson(Buffer.from(JSON.stringify(definition)));
    items.set(capability.name, { capability, bytes });
    yield;
  }
  return [...items.values()];
}
