import type { Capability } from '../core/capability.ts';
import { valueAt } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';

export const APPS_EXTENSION = 'io.modelcontextprotocol/ui';

/** What a host of MCP Apps declares for the extension (MCP Apps, "Client (Host) Capabilities"). */
export const APPS_SETTINGS = { mimeTypes: ['text/html;profile=mcp-app'] };

/** Where a tool names its view: the current key, the deprecated flat one, and that of OpenAI's Apps SDK. */
const VIEW_PATHS = [['ui', 'resourceUri'], ['ui/resourceUri'], ['openai/outputTemplate']];

/** The `ui://` resources that these definitions name as views, each with the tools that name it. */
export function appViews(
  definitions: readonly { readonly capability: Capability; readonly definition: JsonObject }[],
): Map<string, Set<string>> {
  const views = new Map<string, Set<string>>();
  for (const { capability, definition } of definitions) {
    for (const path of capability.kind === 'tool' ? VIEW_PATHS : []) {
      const uri = valueAt(definition._meta, path);
      if (typeof uri === 'string' && uri.startsWith('ui://'))
        views.getOrInsert(uri, new Set()).add(capability.name);
    }
  }
  return views;
}
