import { styleText } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { AuditRecord } from '../audit/record.ts';
import { print } from '../cli/terminal.ts';
import { HOUR } from '../core/clock.ts';
import { describeError } from '../core/log.ts';
import type { Demo } from './start.ts';

const heading = (text: string) =>
  process.stdout.write(`\n${styleText('bold', text, { stream: process.stdout })}\n`);
const row = (who: string, text: string) => print(`  ${who.padEnd(11)} ${text}`);

/** Shows the gateway at work with the official client. Every outcome that it prints is a real response. */
export async function tour(demo: Demo, stack: AsyncDisposableStack): Promise<void> {
  const { publicUrl, opsUrl, configFile, tokenFor, listeners } = demo;
  const url = `${publicUrl}/mcp`;
  const connect = async (name: string, clientId = 'demo-client') => {
    const token = await tokenFor(name, clientId);
    const client = new Client({ name: clientId, version: '1.0.0' });
    stack.defer(() => client.close());
    await client.connect(
      new StreamableHTTPClientTransport(new URL(url), {
        requestInit: { headers: { authorization: `Bearer ${token}` } },
      }),
    );
    const call = async (tool: string, args?: Record<string, unknown>) => {
      const outcome = await outcomeOf(client, tool, args);
      if (client.transport) row(name, `${tool} → ${outcome}`);
    };
    return { name, token, client, call };
  };
  const [reader, editor, bot] = await Promise.all([
    connect('reader'),
    connect('editor'),
    connect('automation', 'review-bot'),
  ]);

  heading('Two servers share one address, and each caller sees only the tools that their role may use');
  for (const { name, client } of [reader, editor])
    row(name, (await client.listTools()).tools.map((tool) => tool.name).join(', '));

  heading('A permitted call goes through, and a forbidden one never reaches the server');
  const records: AuditRecord[] = [];
  const collect = (record: AuditRecord) => record.capability && records.push(record);
  listeners.add(collect);
  for (const caller of [editor, reader]) await caller.call('update_case', { id: 'C-1', status: 'closed' });
  listeners.delete(collect);

  heading('Both are in the audit trail');
  for (const { seq, event, email, capability, resource, reason } of records)
    print(`  ${JSON.stringify({ seq, event, email, capability, resource, reason })}`);

  heading('An agent that read private data on one server cannot post on the other, and its 3 calls run out');
  await bot.call('status_post_public', { text: 'All systems go' });
  await bot.call('export_cases');
  await bot.call('status_post_public', { text: 'Our cases' });
  await bot.call('list_cases');
  await bot.call('list_cases');

  heading('A risky call waits for a person');
  void editor.call('delete_case', { id: 'C-2' });
  row(editor.name, 'delete_case is waiting. Approve or deny it in the console; this link signs you in:');
  print(`  ${publicUrl}/admin#token=${await tokenFor('lead', 'demo-console', '/admin')}`);

  heading('Try it with your own client: give it the URL, and choose a sample account when it signs in');
  row('URL', url);
  row('set-up', `${publicUrl}/connect`);
  print('  A script can send a token instead:');
  for (const { name, token } of [reader, editor]) row(name, `Authorization: Bearer ${token}`);
  row('config', configFile);
  row('metrics', `${opsUrl}/metrics`);
  print('', 'Serving until Ctrl-C.');
}

async function outcomeOf(client: Client, name: string, args?: Record<string, unknown>): Promise<string> {
  try {
    const result = await client.callTool({ name, arguments: args }, undefined, { timeout: HOUR });
    return (result as CallToolResult).content.map((part) => ('text' in part ? part.text : '')).join(' ');
  } catch (error) {
    const message = describeError(error);
    // The client puts the body of an HTTP error at the end of its own message.
    return error instanceof StreamableHTTPError
      ? `${error.code} ${/"message":"([^"]*)"/.exec(message)?.[1] ?? message}`
      : message;
  }
}
