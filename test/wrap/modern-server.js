// A server of the official SDK that speaks both eras on stdio.
import { acceptedContent, inputRequired, McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const text = (value) => ({ content: [{ type: 'text', text: value }] });

serveStdio(() => {
  const server = new McpServer(
    { name: 'modern', version: '1' },
    { capabilities: { tools: { listChanged: true } } },
  );
  server.registerTool('count', {}, async ({ mcpReq }) => {
    const { progressToken } = mcpReq._meta;
    await mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress: 1 } });
    // The official client drops progress that arrives in one piece with the result.
    await new Promise((resolve) => setTimeout(resolve, 300));
    return text('counted');
  });
  server.registerTool('greet', {}, ({ mcpReq }) => {
    const given = acceptedContent(mcpReq.inputResponses, 'who');
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    const who = inputRequired.elicit({ message: 'Who?', requestedSchema });
    return given ? text(`Hello, ${given.name}`) : inputRequired({ inputRequests: { who } });
  });
  server.registerTool('grow', {}, () => (server.registerTool('grown', {}, () => text('')), text('grew')));
  server.registerTool('wipe', {}, () => text('wiped'));
  return server;
});
