import { DEFAULT_FILE } from '../../config/load.ts';
import type { Proposal } from './proposal.ts';

/** What a later command needs to find this config. */
export const configFlag = (file: string) =>
  file === DEFAULT_FILE ? '' : ` --config ${/^[\w./-]+$/.test(file) ? file : `'${file}'`}`;

export const reviewStep = (file: string) =>
  `Review the permissions in ${file}. They rest on what the server says about itself.`;

export const UNSAVED_TOKEN = 'The token was not saved: give the gateway a credential under "auth".';

export const declaredIn = ({ entries, leftOut }: Proposal) =>
  `it declares ${entries.length.toLocaleString('en')} of the server's capabilities${leftOut.length > 0 ? `; ${leftOut.length} left out, as its comments explain` : ''}`;

/** The numbered steps, and last the entry for a client's list of servers. Without a key, the client signs in. */
export function nextSteps(
  steps: readonly string[],
  name: string,
  url: string,
  key: string | undefined,
): string[] {
  const server = { type: 'http', url, headers: key && { Authorization: `Bearer ${key}` } };
  const all = [...steps, `Point a client at ${url}, as with this entry:`];
  return [
    '\nNext:',
    ...all.map((step, at) => `  ${at + 1}. ${step}`),
    `\n${JSON.stringify({ mcpServers: { [name]: server } }, undefined, 2)}`,
  ];
}
