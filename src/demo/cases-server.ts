import { McpServer, ResourceTemplate } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { z } from 'zod';
import { needs, trustGatehouse } from '../upstream/helper.ts';
import type { RequestContext, TrustedGatehouse } from '../upstream/helper.ts';
import { serveOnLoopback } from './loopback.ts';

interface Case {
  readonly id: string;
  readonly tenant: string;
  readonly title: string;
  status: string;
}

const sampleCases = (): Case[] => [
  { id: 'C-1', tenant: 'example.com', title: 'Checkout times out', status: 'open' },
  { id: 'C-2', tenant: 'example.com', title: 'Invoice shows the wrong currency', status: 'open' },
  { id: 'C-3', tenant: 'example.org', title: "Another tenant's case", status: 'open' },
];

/** A small MCP server that knows nothing of OAuth. It only asks the gateway who is calling. */
export async function startCasesServer(publicUrl: string) {
  const cases = sampleCases();
  const server = await serveOnLoopback((request, response) => {
    // Without sessions there is nothing to send on a GET stream.
    if (request.method !== 'POST') return void response.writeHead(405).end();
    const mcp = defineServer(cases, gatehouse);
    const transport = new StreamableHTTPServerTransport({});
    response.on('close', () => void mcp.close());
    mcp
      .connect(transport)
      .then(() => transport.handleRequest(request, response))
      .catch(() => response.destroy());
  });
  const url = `${server.origin}/mcp`;
  const gatehouse = trustGatehouse({ publicUrl, audience: url });
  return { ...server, url };
}

function defineServer(cases: Case[], gatehouse: TrustedGatehouse): McpServer {
  const server = new McpServer({ name: 'cases', version: '1.0.0' });
  const say = (text: string) => ({ content: [{ type: 'text' as const, text }] });
  const id = z.string().describe('A case id, such as C-1');
  const [reads, writes] = [needs('cases:read'), needs('cases:write')];

  const visible = async (context: RequestContext) => {
    const { domain } = await gatehouse.principalOf(context);
    return cases.filter(({ tenant }) => tenant === domain);
  };
  const find = async (wanted: unknown, context: RequestContext) => {
    const found = (await visible(context)).find((each) => each.id === wanted);
    if (!found) throw new Error('There is no such case.');
    return found;
  };

  server.registerTool(
    'list_cases',
    { description: "List your company's cases.", _meta: reads },
    async (context) =>
      say((await visible(context)).map((each) => `${each.id} ${each.title} (${each.status})`).join('; ')),
  );
  server.registerTool(
    'export_cases',
    { description: 'Pretend to export every case in full.', _meta: reads },
    async (context) =>
      say(`Exported ${(await visible(context)).length} cases, with their customers' details.`),
  );
  server.registerTool(
    'update_case',
    { description: "Change a case's status.", inputSchema: { id, status: z.string() }, _meta: writes },
    async (args, context) => {
      (await find(args.id, context)).status = args.status;
      return say(`${args.id} is now ${args.status}.`);
    },
  );
  server.registerTool(
    'delete_case',
    { description: 'Delete a case.', inputSchema: { id }, _meta: writes },
    async (args, context) => {
      cases.splice(cases.indexOf(await find(args.id, context)), 1);
      return say(`${args.id} was deleted.`);
    },
  );
  server.registerPrompt(
    'triage_case',
    { description: 'Triage one case.', argsSchema: { id } },
    async (args, context) => ({
      messages: [
        {
          role: 'user',
          content: { type: 'text', text: `Triage this case: ${(await find(args.id, context)).title}` },
        },
      ],
    }),
  );
  server.registerResource(
    'case',
    new ResourceTemplate('case://{id}', { list: undefined }),
    { _meta: reads },
    async (uri, variables, context) => ({
      contents: [{ uri: uri.href, text: JSON.stringify(await find(variables.id, context)) }],
    }),
  );
  return server;
}
