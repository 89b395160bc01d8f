/** The official server on stdio, which speaks both eras, or with LEGACY=reject only the modern one. */
import { setTimeout as sleep } from 'node:timers/promises';
import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

await sleep(Number(process.env.START_DELAY ?? 0));
serveStdio(
  ({ era }) => {
    const server = new McpServer({ name: 'official', version: '1' });
    server.registerTool('era', {}, () => ({ content: [{ type: 'text', text: JSON.stringify(era) }] }));
    return server;
  },
  { legacy: process.env.LEGACY },
);
