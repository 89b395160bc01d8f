/** Streamable HTTP, "Custom Headers from Tool Parameters": a tool may have arguments mirrored in headers. */
import type { Steps } from '../core/async/slices.ts';
import { isObject, valueAt } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { spells } from './eras.ts';
import { members, SCALAR, select, WHOLE } from './json/select.ts';

export const PARAM_HEADER = 'mcp-param-';

/** The path of the argument that each header mirrors, by the header's name in lower case. */
export type MirroredArguments = ReadonlyMap<string, readonly string[]>;

const DECIMAL = /^-?\d+(\.\d+)?$/;
const TOOLS = { items: members({ name: SCALAR, inputSchema: WHOLE }) };
const PAGE = members({ result: members({ tools: TOOLS, nextCursor: SCALAR }) });

export function mirroredBy(inputSchema: Json | undefined): MirroredArguments {
  const mirrored = new Map<string, string[]>();
  const visit = (schema: Json | undefined, path: string[]) => {
    if (!isObject(schema)) return;
    const { properties, 'x-mcp-header': name } = schema;
    if (typeof name === 'string') mirrored.set(PARAM_HEADER + name.toLowerCase(), path);
    if (isObject(properties)) for (const key in properties) visit(properties[key], [...path, key]);
  };
  visit(inputSchema, []);
  return mirrored;
}

/** Whether a header's text says what the argument at `path` says. `undefined` if the call has no such argument. */
export function mirrors(text: string, args: JsonObject, path: readonly string[]): boolean | undefined {
  const value = valueAt(args, path);
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'object') return false;
  // "Server Validation" has numbers compared as numbers.
  const asNumber = typeof value === 'number' && DECIMAL.test(text) ? text.replace(/\.0+$/, '') : text;
  return spells(asNumber, `${value}`);
}

/** What a page of `tools/list` says that the tool mirrors, or else the cursor of the next page. */
export function* mirroredInPage(page: Buffer, tool: string): Steps<MirroredArguments | string | undefined> {
  const selected = yield* select(page, PAGE);
  const result = typeof selected === 'string' ? undefined : valueAt(selected.value, ['result']);
  if (!isObject(result)) return undefined;
  const { tools, nextCursor } = result;
  const isIt = (each: Json) => valueAt(each, ['name']) === tool;
  const found = Array.isArray(tools) ? tools.find(isIt) : undefined;
  if (!found && nextCursor && typeof nextCursor === 'string') return nextCursor;
  return mirroredBy(valueAt(found, ['inputSchema']));
}
