/** The heavy callers and their upstream, in a process apart from the caller whose wait is measured. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { LOADS, RESULTS } from './loads.js';

const answers = new Map();
const answerFor = (name) =>
  answers.getOrInsertComputed(name, () =>
    Buffer.from(`{"jsonrpc":"2.0","id":1,"result":${RESULTS[name]?.() ?? '{}'}}`),
  );

const server = createServer(async (request, response) => {
  let head = '';
  request.on('data', (chunk) => (head ||= chunk.toString('latin1', 0, 200)));
  await new Promise((resolve) => request.on('end', resolve));
  const name = /"name":"(\w+)"/.exec(head)?.[1] ?? /"method":"([^"]+)"/.exec(head)?.[1];
  if (name === 'read_slowly') await sleep(3000);
  if (!head.includes('"streamed"'))
    return response.setHeader('content-type', 'application/json').end(answerFor(name));
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: ');
  response.write(answerFor(name));
  return response.end('\n\n');
});
await once(server.listen(0, '127.0.0.1'), 'listening');
process.on('disconnect', () => process.exit());
process.send(`http://127.0.0.1:${server.address().port}/mcp`);

process.on('message', async ({ load, origin, tokens, seconds }) => {
  const { callers = 1, inFlight } = LOADS[load];
  const body = Buffer.from(LOADS[load].body());
  const pool = new Pool(origin);
  const until = performance.now() + seconds * 1000;
  const statuses = {};
  const repeat = async (token) => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    while (performance.now() < until) {
      const status = await pool
        .request({ method: 'POST', path: '/heavy', headers, body })
        .then((answer) => answer.body.forEach(() => {}).then(() => answer.statusCode))
        .catch(() => 'closed');
      statuses[status] = (statuses[status] ?? 0) + 1;
      // As Retry-After asks.
      if (status !== 200 && status !== 403) await sleep(1000);
    }
  };
  await Promise.all([
    sleep(seconds * 1000),
    ...tokens.slice(0, callers).flatMap((token) => Array.from({ length: inFlight }, () => repeat(token))),
  ]);
  await pool.destroy();
  process.send(statuses);
});
