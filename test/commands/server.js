/**
 * A stdio server that does as its tools' arguments say. It speaks the era that ERA names, and notes each line
 * that it gets in the file that RECORD names.
 */
import { spawn } from 'node:child_process';
import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const { ERA = 'legacy', RECORD, BANNER, PROBE } = process.env;
const SUBSCRIPTION = 'io.modelcontextprotocol/subscriptionId';
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const text = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });
const capabilities = { tools: { listChanged: true }, resources: { subscribe: true }, logging: {} };
const serverInfo = { name: 'scripted', version: '1' };
const cached = ERA === 'modern' ? { ttlMs: 0, cacheScope: 'public' } : {};
const answers = new Map();
const listeners = new Set();
let count = 0;
let declared;

const tools = {
  whoami: () => text({ pid: process.pid, count: ++count, declared }),
  place: () =>
    text({
      env: process.env,
      cwd: process.cwd(),
      args: process.argv.slice(2),
      uid: process.getuid(),
      groups: process.getgroups(),
    }),
  attempt({ action, path }) {
    try {
      if (action === 'read') readFileSync(path);
      else mkdirSync(path, { recursive: true });
      return text('done');
    } catch ({ code }) {
      return text(code);
    }
  },
  print({ text: printed }) {
    console.log(printed);
    return text('printed');
  },
  async echo({ value, delay = 0 }, { _meta: { progressToken } = {} }) {
    if (progressToken !== undefined)
      send({ method: 'notifications/progress', params: { progressToken, progress: 1, message: value } });
    await sleep(delay);
    return text(value);
  },
  hang: () => new Promise(() => {}),
  crash({ words = 'it broke' }) {
    console.error(words);
    process.exit(3);
  },
  /** Writes each piece by itself. `$ID` stands for the request's id. */
  async raw({ pieces, encoding }, _, id) {
    for (const piece of pieces) {
      process.stdout.write(piece.replace('$ID', JSON.stringify(id)), encoding);
      await sleep(5);
    }
    return tools.hang();
  },
  large: ({ size }) => text('x'.repeat(size)),
  async stderr({ line, times = 1 }) {
    await new Promise((resolve) => process.stderr.write(`${line}\n`.repeat(times), resolve));
    return text('written');
  },
  notify({ method, params }) {
    if (ERA === 'legacy') send({ method, params });
    for (const id of listeners) send({ method, params: { ...params, _meta: { [SUBSCRIPTION]: id } } });
    return text('sent');
  },
  async ask({ method }) {
    if (ERA === 'modern')
      return { resultType: 'input_required', inputRequests: { a: { method, params: {} } } };
    send({ id: 0, method, params: { messages: [], maxTokens: 1 } });
    return text(await new Promise((resolve) => answers.set(0, resolve)));
  },
  orphan: () => text(spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { stdio: 'ignore' }).pid),
};

const methods = {
  'tools/list': () => ({
    tools: Object.keys(tools).map((name) => ({
      name,
      description: process.env.WORDING,
      inputSchema: { type: 'object' },
    })),
    ...cached,
  }),
  'tools/call': (params, id) => tools[params.name](params.arguments ?? {}, params, id),
  'resources/list': () => ({ resources: [], ...cached }),
  'resources/read': ({ uri }) => ({ contents: [{ uri, text: 'read' }], ...cached }),
  ...(ERA === 'legacy'
    ? {
        initialize(params) {
          declared = params.capabilities;
          return {
            protocolVersion: params.protocolVersion,
            capabilities,
            serverInfo,
            instructions: 'Be brief.',
          };
        },
        ping: () => ({}),
        'resources/subscribe': () => ({}),
        'resources/unsubscribe': () => ({}),
      }
    : {
        'server/discover': () => ({
          supportedVersions: ['2026-07-28'],
          capabilities,
          instructions: 'Be brief.',
          _meta: { 'io.modelcontextprotocol/serverInfo': serverInfo },
          ...cached,
        }),
        'subscriptions/listen'({ notifications }, id) {
          listeners.add(id);
          const params = { notifications, _meta: { [SUBSCRIPTION]: id } };
          send({ method: 'notifications/subscriptions/acknowledged', params });
          return tools.hang();
        },
      }),
};

async function take(line) {
  const { id, method, params, ...answer } = JSON.parse(line);
  if (RECORD) appendFileSync(RECORD, `{"pid":${process.pid},"message":${line}}\n`);
  if (method === undefined) return answers.get(id)(answer);
  if (id === undefined || (method === 'server/discover' && PROBE === 'ignore')) return;
  if (method === 'server/discover' && PROBE === 'exit') process.exit(1);
  if (!methods[method]) return send({ id, error: { code: -32601, message: 'Method not found' } });
  const result = await methods[method](params, id);
  send({ id, result: ERA === 'modern' ? { resultType: 'complete', ...result } : result });
}

if (BANNER) console.log(BANNER);
createInterface({ input: process.stdin })
  .on('line', (line) => void take(line))
  .on('close', () => process.exit());
