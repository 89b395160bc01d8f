import { LOOPBACK_REDIRECT } from '../options.ts';

/** These open a program on the person's own device, as a loopback URI does. */
const KNOWN_SCHEMES = /^(claude|cursor|vscode|vscode-insiders):\/\//;
const KNOWN_CALLBACKS = [
  'https://claude.ai/api/mcp/auth_callback',
  'https://claude.com/api/mcp/auth_callback',
  'https://chatgpt.com/connector_platform_oauth_redirect',
  'https://chatgpt.com/connector/oauth/*',
  'https://www.cursor.com/agents/mcp/oauth/callback',
  'https://vscode.dev/redirect',
  'https://insiders.vscode.dev/redirect',
];

/** A last segment cannot begin with a dot or hold an escape, so it never leads to another path. */
function patternOf(entry: string): RegExp {
  const parts = entry.split(/(:\*|\*$)/).map((part) => {
    if (part === ':*') return String.raw`(:\d{1,5})?`;
    return part === '*' ? String.raw`[\w~-][\w.~-]*` : RegExp.escape(part);
  });
  return new RegExp(`^${parts.join('')}$`);
}

/** Whether a code may be sent to a URI, under `authorizationServer.redirects`. */
export function redirectFilter(listed: readonly string[] | undefined): (uri: string) => boolean {
  const patterns = listed?.map(patternOf) ?? [
    LOOPBACK_REDIRECT,
    KNOWN_SCHEMES,
    ...KNOWN_CALLBACKS.map(patternOf),
  ];
  return (uri) => /^[!-~]+$/.test(uri) && patterns.some((pattern) => pattern.test(uri));
}

/** Where a code goes, as a person can judge it. */
export function destinationOf(uri: string): { readonly name: string; readonly isLocal: boolean } {
  const { protocol, host } = new URL(uri);
  const isWeb = /^https?:$/.test(protocol);
  return { name: isWeb ? host : `${protocol}//${host}`, isLocal: protocol !== 'https:' };
}
