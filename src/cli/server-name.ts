import { basename } from 'node:path';

const LAUNCHER_WORD =
  /^(-.*|npx|npm|pnpm|dlx|exec|yarn|bunx?|deno|node|tsx|uvx?|pipx|python[\d.]*|run|java)(\.(exe|cmd))?$/;

/** Where a command names its server, after whatever only launches it. It is -1 if nowhere. */
export const indexOfServer = (command: readonly string[]) =>
  command.findIndex((word) => !LAUNCHER_WORD.test(basename(word)));

/** `filesystem` for `npx -y @modelcontextprotocol/server-filesystem@2`. It may be empty. */
export function serverNameIn(command: readonly string[]): string {
  const server = basename(command[indexOfServer(command)] ?? '');
  const words = server.replace(/[@.=].*/, '').split(/[-_]/);
  return words.filter((word) => !/^(mcp|server|index|main)$/.test(word)).join('-');
}
