/** One small server in each official SDK, whose tools answer with what they were given. */
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import * as v1 from '@modelcontextprotocol/sdk/server/mcp.js';
import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { listen } from '../support/servers.js';

const mirrored = (type, name) => type.meta({ 'x-mcp-header': name }).optional();
const ROUTED = z.looseObject({
  location: mirrored(z.string(), 'Region'),
  shard: z.object({ number: mirrored(z.int(), 'Shard'), dry: mirrored(z.boolean(), 'Dry-Run') }).optional(),
});
const asText = (value) => ({ type: 'text', text: JSON.stringify(value) });

export const OFFERS = {
  tools: { echo: 'cases:read', fail: 'cases:read', routed: 'cases:read', wait: 'cases:read' },
  prompts: { greet: 'cases:read' },
  resources: { 'note://today': 'cases:read' },
};

function equip(server, ran) {
  const echo = (args) => (ran.push(args), { content: [asText(args)], structuredContent: args });
  server.registerTool('echo', { inputSchema: z.looseObject({}) }, echo);
  server.registerTool('routed', { inputSchema: ROUTED }, echo);
  server.registerTool('fail', { inputSchema: z.looseObject({}) }, (args) => {
    throw new Error(echo(args).content[0].text);
  });
  server.registerTool('wait', {}, async (context) => {
    const { promise, resolve } = Promise.withResolvers();
    ran.push({ finish: resolve });
    await promise;
    return { content: [asText({ aborted: (context.mcpReq ?? context).signal.aborted })] };
  });
  const argsSchema = server instanceof McpServer ? z.object({ who: z.string() }) : { who: z.string() };
  server.registerPrompt('greet', { argsSchema }, (args) => ({
    messages: [{ role: 'user', content: asText(args) }],
  }));
  server.registerResource('note', 'note://today', {}, ({ href }) => ({
    contents: [{ uri: href, text: 'é\r\n' }],
  }));
  return server;
}

const INFO = { name: 'official', version: '1' };

function sdk1(options, ran) {
  const sessions = new Map();
  return async (request) => {
    const known = sessions.get(request.headers.get('mcp-session-id'));
    if (known) return known.handleRequest(request);
    const transport = new WebStandardStreamableHTTPServerTransport({
      ...options,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await equip(new v1.McpServer(INFO), ran).connect(transport);
    return transport.handleRequest(request);
  };
}

export const SERVER_2 = 'server 2.x';
const HANDLERS = {
  'sdk 1.x with sessions': (ran) => sdk1({ sessionIdGenerator: randomUUID }, ran),
  'sdk 1.x in JSON, without sessions': (ran) => sdk1({ enableJsonResponse: true }, ran),
  [SERVER_2]: (ran) => createMcpHandler(() => equip(new McpServer(INFO), ran)).fetch,
};
export const ALL_SERVERS = Object.keys(HANDLERS);

/** `ran` has the arguments of each tool call that ran, and `requests` the headers of each request. */
export async function startOfficial(kind) {
  const [ran, requests] = [[], []];
  const handle = toNodeHandler({ fetch: HANDLERS[kind](ran) });
  const server = createServer((request, response) => {
    requests.push(request.headers);
    void handle(request, response);
  });
  return { url: `${await listen(server)}/mcp`, ran, requests };
}
