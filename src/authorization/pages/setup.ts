import type { ProtectedResource } from '../services.ts';
import { html } from './html.ts';
import type { Fragment } from './html.ts';

interface ClientSetup {
  readonly client: string;
  readonly where: string;
  readonly text: (name: string, url: string) => string;
}

const json = (value: object) => JSON.stringify(value, undefined, 2);
const quoted = (url: string) => (/^[\w:/.-]+$/.test(url) ? url : `'${url.replaceAll("'", '%27')}'`);

const SETUPS: readonly ClientSetup[] = [
  {
    client: 'Claude',
    where: 'In Settings, under Connectors, add a custom connector with this URL.',
    text: (_, url) => url,
  },
  {
    client: 'Claude Code',
    where: 'Run this, then sign in with /mcp.',
    text: (name, url) => `claude mcp add --transport http ${name} ${quoted(url)}`,
  },
  {
    client: 'ChatGPT',
    where: 'In Settings, turn on developer mode and create an app with this URL and OAuth.',
    text: (_, url) => url,
  },
  {
    client: 'Codex',
    where: 'Run these.',
    text: (name, url) => `codex mcp add ${name} --url ${quoted(url)}\ncodex mcp login ${name}`,
  },
  {
    client: 'Cursor',
    where: 'Add this to ~/.cursor/mcp.json.',
    text: (name, url) => json({ mcpServers: { [name]: { url } } }),
  },
  {
    client: 'VS Code',
    where: 'Add this to .vscode/mcp.json.',
    text: (name, url) => json({ servers: { [name]: { type: 'http', url } } }),
  },
];

/** The page's script shows the button, where the browser lets it copy. */
export const copyable = (text: string, label: string) =>
  html`<div class="copyable">
    <pre>${text}</pre>
    <button type="button" aria-label="Copy ${label}" hidden>Copy</button>
  </div>`;

export function setupFor({ name, resource }: ProtectedResource): Fragment {
  return html`<div class="server">
    <h3>Set up your client</h3>
    <div class="setups">
      ${SETUPS.map(
        ({ client, where, text }) =>
          html`<details name="setup-${name}">
            <summary>${client}</summary>
            <p class="muted">${where}</p>
            ${copyable(text(name, resource), `the set-up for ${client}`)}
          </details>`,
      )}
    </div>
  </div>`;
}
