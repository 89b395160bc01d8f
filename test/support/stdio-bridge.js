import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { atEnd } from './servers.js';

/** Starts a stdio server, and gives an `answer` for `startUpstream` that serves it over HTTP, without sessions. */
export function bridgeTo(script, args) {
  const child = spawn(process.execPath, [script, ...args], { stdio: ['pipe', 'pipe', 'ignore'] });
  atEnd(() => child.kill());
  const waiting = new Map();
  let lastId = 0;
  createInterface({ input: child.stdout }).on('line', (line) => {
    const message = JSON.parse(line);
    const exchange = message.method === undefined && waiting.get(message.id);
    if (exchange && waiting.delete(message.id)) exchange.json({ ...message, id: exchange.message.id });
  });
  return (exchange) => {
    const { verb, message, response } = exchange;
    if (verb !== 'POST') return response.writeHead(405).end();
    if (message.id === undefined) return response.writeHead(202).end();
    // All callers share the one process, so their ids are replaced.
    waiting.set(++lastId, exchange);
    child.stdin.write(`${JSON.stringify({ ...message, id: lastId })}\n`);
  };
}
