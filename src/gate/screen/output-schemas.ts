import { LRUCache } from 'lru-cache';
import type { Steps } from '../../core/async/slices.ts';
import { valueAt } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import { members, SCALAR, select, WHOLE } from '../../mcp/json/select.ts';
import { pathOf } from '../../scan/find.ts';
import type { Occurrence } from '../../scan/find.ts';
import { survivesRedaction } from '../../scan/output-schema.ts';
import type { RequestContext } from '../request/context.ts';

const SCHEMAS = members(
  {},
  { result: members({}, { tools: { items: members({}, { name: SCALAR, outputSchema: WHOLE }) } }) },
);
const MAX_PAGES = 100;
const MAX_DEPTH = 64;

/** One answer to `tools/list`. Few results are redacted, so it is read only when one is. */
interface ListedPage {
  readonly bytes: Buffer;
  schemas?: ReadonlyMap<Json | undefined, Json | undefined>;
}

const keyOf = ({ route, access }: RequestContext) => `${route.name} ${access.viewOf('tool')}`;

/** The output schemas that callers were last shown, which their clients check results against. */
export class OutputSchemas {
  /** The pages by cursor, for each upstream and view of it. */
  readonly #listings = new LRUCache<string, Map<Json | undefined, ListedPage>>({
    maxSize: 32 * 2 ** 20,
    // A page may be a part of a socket's buffer, and keep all of that.
    sizeCalculation: (pages) => pages.values().reduce((sum, { bytes }) => sum + bytes.length + 65_536, 0),
  });

  listed(context: RequestContext, bytes: Buffer): void {
    const cursor = context.message?.params.cursor;
    const pages = new Map([...(this.#listings.get(keyOf(context)) ?? [])].slice(-MAX_PAGES));
    pages.delete(cursor);
    this.#listings.set(keyOf(context), pages.set(cursor, { bytes }));
  }

  /** Whether a tool's result will pass its client's check once `hidden` is redacted in it. */
  *allow(
    context: RequestContext,
    tool: string,
    bytes: Buffer,
    hidden: readonly Occurrence[],
    markerOf: (kind: string) => string,
  ): Steps<boolean> {
    let known: { schema: Json | undefined } | undefined | null = null;
    for (const [scalar, inside] of Map.groupBy(hidden, (each) => each.scalar)) {
      yield;
      const full = pathOf(bytes, scalar, MAX_DEPTH);
      if (!full) return false;
      // A task's status holds the tool's result one level down.
      const [first, ...path] = full.slice(full[1] === 'result' ? 2 : 1);
      if (first !== 'structuredContent') continue;
      if (known === null) known = yield* this.#schemaOf(context, tool);
      const markers = inside.map(({ kind }) => markerOf(kind).length);
      const longest = markers.reduce((sum, length) => sum + length, scalar.end - scalar.start);
      const change = { path, is: scalar.is, shortest: markers[0] ?? 0, longest };
      // Without the schema, only a change of type is sure to be noticed.
      if (known ? !survivesRedaction(known.schema ?? true, change) : scalar.is === 'number') return false;
    }
    return true;
  }

  *#schemaOf(context: RequestContext, tool: string): Steps<{ schema: Json | undefined } | undefined> {
    for (const page of [...(this.#listings.get(keyOf(context))?.values() ?? [])].reverse()) {
      if (!page.schemas) {
        const selected = yield* select(page.bytes, SCHEMAS);
        const tools = typeof selected === 'string' ? [] : valueAt(selected.value, ['result', 'tools']);
        page.schemas = new Map(
          [tools].flat().map((each) => [valueAt(each, ['name']), valueAt(each, ['outputSchema'])]),
        );
      }
      if (page.schemas.has(tool)) return { schema: page.schemas.get(tool) };
    }
    return undefined;
  }
}
