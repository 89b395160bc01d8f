// A stdio server without an SDK, so that it can misbehave. It appends each line that it gets to $RECEIVED.
import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const write = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const text = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });

const tools = {
  echo: text,
  send_mail: () => text('sent'),
  whereabouts: () => text({ pid: process.pid, cwd: process.cwd(), env: process.env }),
  large: ({ size }) => text('é'.repeat(size / 2)),
  /** Writes these lines, and no answer of its own. */
  say: ({ lines }) => void process.stdout.write(`${lines.join('\n')}\n`),
  shout: ({ size }) => (process.stderr.write('x'.repeat(size)), text('done')),
  /** From now on, only SIGKILL ends it. */
  linger() {
    process.on('SIGTERM', () => {});
    setTimeout(() => {}, 60_000);
    return text(process.pid);
  },
  /** Exits as soon as its answer is written. */
  farewell({ rows }) {
    setImmediate(() => process.stdout.write('', () => process.exit(0)));
    return { content: [], structuredContent: { rows: Array.from({ length: rows }, (_, n) => ({ n })) } };
  },
  crash: () => process.exit(3),
};

let handshakes = 0;
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true }, prompts: {}, resources: {} },
    serverInfo: { name: 'scripted', version: `${++handshakes}` },
  }),
  ping: () => ({}),
  'tools/list': () => ({
    tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: 'object' } })),
  }),
  'tools/call': ({ name, arguments: args = {} }) => tools[name](args),
  'prompts/get': () => ({ messages: [] }),
  'resources/read': ({ uri }) => ({ contents: [{ uri, text: '' }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  if (process.env.RECEIVED) appendFileSync(process.env.RECEIVED, `${line}\n`);
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || !method) continue;
  const result = methods[method]?.(params);
  if (result) write({ id, result });
  else if (!methods[method]) write({ id, error: { code: -32601, message: 'Method not found' } });
}
