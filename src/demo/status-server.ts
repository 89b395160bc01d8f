/** The demo's second server, which the gateway runs as a command. */
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const server = new McpServer({ name: 'status', version: '1.0.0' });
server.registerTool(
  'post_public',
  { description: 'Pretend to post on the public status page.', inputSchema: { text: z.string() } },
  ({ text }) => ({ content: [{ type: 'text', text: `Posted: ${text}` }] }),
);
await server.connect(new StdioServerTransport());
