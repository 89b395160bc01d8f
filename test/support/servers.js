import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Runs when the current test ends, after anything that was registered later. */
export const atEnd = (action) => onTestFinished(() => action());

/** Listens on loopback until the test ends, and gives the origin. */
export async function listen(server, port = 0) {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  atEnd(() => {
    server.close();
    server.closeAllConnections?.();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * Reserves a port until this process ends, for a server that must know its address before it listens. An open
 * connection keeps the system from giving the port to anyone else, while a server that names it can still bind it
 * (SO_REUSEADDR). Until one does, connections to it are refused.
 */
export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const client = connect(port, '127.0.0.1');
  const [accepted] = await once(server, 'connection');
  server.close();
  for (const socket of [client, accepted]) socket.unref().on('error', () => {});
  return port;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'gatehouse-test-'));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
