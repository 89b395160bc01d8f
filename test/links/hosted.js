import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { startOidc } from '../support/oidc.js';
import { listen } from '../support/servers.js';

const METADATA = '/.well-known/oauth-protected-resource/mcp';

function withTools(server) {
  const whoami = (context) => ({
    content: [{ type: 'text', text: (context.http ?? context).authInfo.extra.sub }],
  });
  const echo = (context) => ({ content: [{ type: 'text', text: (context.http ?? context).authInfo.token }] });
  server.registerTool('whoami', { description: 'Says who called.' }, whoami);
  server.registerTool('publish', { description: 'Needs the scope write.' }, whoami);
  server.registerTool('token', { description: 'Repeats its token.' }, echo);
  return server;
}

/**
 * A hosted server on the official SDK, in both eras, with oidc-provider as its own authorization server. That rotates
 * refresh tokens and revokes the grant at a reuse. The accounts there are `a-cat` and `b-cat`. A test may change
 * `metadata`, `ownMetadata` (of a provider at its own origin) and `refuses`, and read `calls` and `tokens`.
 */
export async function startHosted(options) {
  const provider = await startOidc({ accounts: { 'a-cat': {}, 'b-cat': {} }, format: 'opaque', ...options });
  const info = { name: 'hosted', version: '1' };
  const modern = toNodeHandler(createMcpHandler(() => withTools(new McpServer(info))));
  const sessions = new Map();
  const server = createServer();
  const origin = await listen(server);
  const url = `${origin}/mcp`;
  const metadata = { resource: url, authorization_servers: [provider.url] };
  const hosted = { url, provider, metadata, refuses: false, calls: [], tokens: new Set() };
  hosted.refreshes = () => provider.grants.filter((type) => type === 'refresh_token').length;

  server.on('request', async (request, response) => {
    const challenge = (status, said) =>
      response
        .writeHead(status, { 'www-authenticate': `Bearer ${said}, resource_metadata="${origin}${METADATA}"` })
        .end();
    if (request.url === METADATA)
      return response.setHeader('content-type', 'application/json').end(JSON.stringify(metadata));
    if (request.url.startsWith('/.well-known/oauth-authorization-server'))
      return response.end(JSON.stringify(hosted.ownMetadata));
    const body = JSON.parse((await text(request)) || 'null') ?? undefined;
    if (body?.method === 'tools/call') hosted.calls.push(body.params);
    const token = request.headers.authorization?.slice('Bearer '.length);
    const known = token && (await provider.provider.AccessToken.find(token));
    if (known?.aud !== url || hosted.refuses) return challenge(401, 'scope="mcp"');
    hosted.tokens.add(token);
    if (body?.params?.name === 'publish' && !known.scopes.has('write'))
      return challenge(403, 'error="insufficient_scope", scope="write"');
    request.auth = {
      token,
      clientId: known.clientId,
      scopes: [...known.scopes],
      extra: { sub: known.accountId },
    };
    if (request.headers['mcp-protocol-version'] === '2026-07-28') return modern(request, response, body);
    let transport = sessions.get(request.headers['mcp-session-id']);
    if (!transport) {
      const onsessioninitialized = (id) => void sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await withTools(new McpServer(info)).connect(transport);
    }
    return transport.handleRequest(request, response, body);
  });
  return hosted;
}
