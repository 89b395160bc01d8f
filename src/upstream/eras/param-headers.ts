import { LRUCache } from 'lru-cache';
import { isObject } from '../../core/json.ts';
import type { Json } from '../../core/json.ts';
import { encodeHeaderValue } from '../../mcp/eras.ts';
import type { Envelope } from '../transports/envelope.ts';

const ANNOTATION = 'x-mcp-header';
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

type Mirrored = readonly [header: string, path: readonly string[]];

/**
 * The `Mcp-Param-` headers that a modern server asks for in a tool's schema (Streamable HTTP, "Custom Headers from
 * Tool Parameters"). A legacy client sends none, so they are learnt from the lists that pass.
 */
export class ParamHeaders {
  readonly #byTool = new LRUCache<string, Mirrored[]>({
    maxSize: 100_000,
    sizeCalculation: (list) => list.length,
  });

  learn(list: Envelope): void {
    if (this.#byTool.size === 0 && !list.bytes.includes(ANNOTATION)) return;
    const tools = list.get('result', 'tools');
    for (const { name, inputSchema } of Array.isArray(tools) ? tools.filter(isObject) : []) {
      if (typeof name !== 'string') continue;
      const mirrored = [...mirroredIn(inputSchema, [])];
      this.#byTool.set(name, mirrored.length > 0 ? mirrored : undefined);
    }
  }

  for(call: Envelope): string[] {
    const name = call.get('params', 'name');
    const mirrored = typeof name === 'string' ? this.#byTool.get(name) : undefined;
    return (mirrored ?? []).flatMap(([header, path]) => {
      const value = call.get('params', 'arguments', ...path);
      return value === undefined || typeof value === 'object' ? [] : [header, encodeHeaderValue(`${value}`)];
    });
  }
}

function* mirroredIn(schema: Json | undefined, path: readonly string[]): Iterable<Mirrored> {
  if (!isObject(schema)) return;
  const name = schema[ANNOTATION];
  if (typeof name === 'string' && TOKEN.test(name)) yield [`mcp-param-${name.toLowerCase()}`, path];
  for (const [key, property] of isObject(schema.properties) ? Object.entries(schema.properties) : [])
    yield* mirroredIn(property, [...path, key]);
}
