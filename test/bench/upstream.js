/**
 * An MCP server that does as little as it can, so that the proxy is what is measured. It reads a request's
 * id, method and tool name by pattern, and answers with prepared bytes.
 */
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:net';
import {
  largeResult,
  LEGACY,
  MB,
  memberTools,
  mergedTools,
  MODERN,
  smallResult,
  tools,
} from './catalogue.js';

const { host, port } = JSON.parse(process.argv[2]);

/** Every sender here puts the id, the method and the name within this many bytes of a body's start. */
const SCANNED = 1024;
const JSON_TYPE = 'Content-Type: application/json\r\n';
const SSE_HEAD = 'HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n';

const serverInfo = { name: 'bench-upstream', version: '1.0.0' };
const capabilities = { tools: {} };
const cacheable = { ttlMs: 0, cacheScope: 'private' };

const results = {
  initialize: () => ({ protocolVersion: LEGACY, capabilities, serverInfo }),
  'server/discover': (modern) => ({
    supportedVersions: [MODERN],
    capabilities,
    _meta: { 'io.modelcontextprotocol/serverInfo': serverInfo },
    ...(modern && cacheable),
  }),
  'tools/list': (modern, name) => ({
    tools: { member: memberTools, merged: mergedTools }[name] ?? tools,
    ...(modern && cacheable),
  }),
  'prompts/get': () => ({ messages: [{ role: 'user', content: smallResult.content[0] }] }),
  'resources/read': () => ({ contents: [{ uri: 'case://7', text: smallResult.content[0].text }] }),
  'tools/call': (_, name) => {
    const megabytes = /^export_(\d+)mb$/.exec(name)?.[1];
    return megabytes ? largeResult(megabytes * MB) : smallResult;
  },
};

const endings = new Map();

/** All of an answer that follows its id: a string if it is short, so that it takes one write. */
function ending(method, name, modern) {
  const key = `${method} ${name} ${modern}`;
  if (!endings.has(key)) {
    const result = results[method]?.(modern, name);
    const text = result
      ? `,"result":${JSON.stringify(modern ? { resultType: 'complete', ...result } : result)}}`
      : ',"error":{"code":-32601,"message":"Method not found"}}';
    endings.set(key, text.length > SCANNED ? Buffer.from(text) : text);
  }
  return endings.get(key);
}

const head = (status, length, more = '') => `HTTP/1.1 ${status}\r\n${more}Content-Length: ${length}\r\n\r\n`;
const chunk = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;

let calls = 0;

function answerMessage(socket, request, body) {
  const id = /"id":(\d+|"[^"]*")/.exec(body)?.[1];
  if (id === undefined) return socket.write(head('202 Accepted', 0));
  const method = /"method":"([^"]*)"/.exec(body)?.[1];
  const name = method === 'tools/call' ? /"name":"([^"]*)"/.exec(body)?.[1] : undefined;
  if (name || method === 'prompts/get' || method === 'resources/read') calls++;

  const start = `{"jsonrpc":"2.0","id":${id}`;
  const list = request.startsWith('POST /member/')
    ? 'member'
    : body.includes('"merged"')
      ? 'merged'
      : undefined;
  const rest = ending(method, method === 'tools/list' ? list : name, request.includes(MODERN));
  if (name === 'stream_case') {
    return socket.write(`${SSE_HEAD}${chunk(`event: message\ndata: ${start}${rest}\n\n`)}${chunk('')}`);
  }
  const headers = method === 'initialize' ? `${JSON_TYPE}Mcp-Session-Id: ${randomUUID()}\r\n` : JSON_TYPE;
  const opening = head('200 OK', start.length + rest.length, headers) + start;
  if (typeof rest === 'string') return socket.write(opening + rest);
  socket.cork();
  socket.write(opening);
  socket.write(rest);
  return socket.uncork();
}

function answer(socket, request, body) {
  if (request.startsWith('POST ')) answerMessage(socket, request, body);
  else if (request.startsWith('GET /calls ')) socket.write(head('200 OK', `${calls}`.length) + calls);
  else if (request.startsWith('GET ')) socket.write(SSE_HEAD + chunk(': open\n\n'));
  else socket.write(head('200 OK', 0));
}

/** Reads requests that have a Content-Length or no body. Nothing here pipelines. */
function read(socket) {
  let request = '';
  let body = '';
  let missing;
  socket.on('error', () => socket.destroy());
  socket.on('data', (data) => {
    let offset = 0;
    if (missing === undefined) {
      const seen = request.length;
      request += data.latin1Slice(0, Math.min(data.length, 8192));
      const end = request.indexOf('\r\n\r\n');
      if (end < 0) return;
      request = request.slice(0, end);
      offset = end + 4 - seen;
      missing = Number(/\r\ncontent-length: *(\d+)/i.exec(request)?.[1] ?? 0);
    }
    if (body.length < SCANNED) body += data.latin1Slice(offset, Math.min(data.length, offset + SCANNED));
    missing -= data.length - offset;
    if (missing > 0) return;
    answer(socket, request, body);
    [request, body, missing] = ['', '', undefined];
  });
}

createServer({ noDelay: true }, read).listen({ host, port, backlog: 4096 });
