import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import * as v2 from '@modelcontextprotocol/client';
import { StdioClientTransport as Stdio2 } from '@modelcontextprotocol/client/stdio';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect } from 'vitest';
import { CLI } from '../support/cli.js';
import { CLIENT_2_STATELESS, SDK_1 } from '../support/clients.js';
import { readAudit } from '../support/gateway.js';
import { atEnd, scratchFolder } from '../support/servers.js';

const node = (path) => [process.execPath, fileURLToPath(new URL(path, import.meta.url))];
export const SCRIPTED = node('./scripted-server.js');
export const MODERN = node('./modern-server.js');
export const FILESYSTEM = node('../../node_modules/server-filesystem-new/dist/index.js');
export const EVERYTHING = node('../../node_modules/.bin/mcp-server-everything');

export const textOf = (result) => result.content.map((part) => part.text).join('\n');
export const reasonOf = ({ result, error }) => error?.data?.reason ?? result?._meta?.['gatehouse/reason'];

/** A process that has exited, but that nobody has reaped, does not count. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** One user's machine, whose wraps share a state folder. */
export function desktop(ownEnv = {}) {
  const home = scratchFolder();
  const state = join(home, 'gatehouse');
  const receivedFile = join(home, 'received.jsonl');
  const env = { PATH: process.env.PATH, XDG_STATE_HOME: home, RECEIVED: receivedFile, ...ownEnv };
  const receivedLines = () =>
    existsSync(receivedFile) ? readFileSync(receivedFile, 'utf8').split('\n').slice(0, -1) : [];
  return {
    home,
    env,
    state,
    /** What the scripted servers were sent. */
    receivedLines,
    calls: () =>
      receivedLines().flatMap((line) =>
        JSON.parse(line).method === 'tools/call' ? JSON.parse(line).params.name : [],
      ),
    chains: () => readdirSync(join(state, 'wraps')),
    records: (chain) => readAudit(join(state, 'wraps', chain)),

    /** Starts a wrap as an official client does. */
    async connect(kind, args, { prepare, ...options } = {}) {
      const info = { name: 'test', version: '1' };
      const versionNegotiation = { mode: kind === CLIENT_2_STATELESS ? { pin: '2026-07-28' } : 'legacy' };
      const client =
        kind === SDK_1 ? new Client(info, options) : new v2.Client(info, { versionNegotiation, ...options });
      const Transport = kind === SDK_1 ? StdioClientTransport : Stdio2;
      const errors = [];
      client.onerror = (error) => errors.push(error);
      prepare?.(client);
      atEnd(() => client.close());
      await client.connect(
        new Transport({ command: process.execPath, args: [CLI, 'wrap', ...args], env, stderr: 'ignore' }),
      );
      return Object.assign(client, { errors });
    },

    /** Starts a wrap of the scripted server, to be spoken to line by line. */
    start(flags = [], command = SCRIPTED) {
      const child = spawn(process.execPath, [CLI, 'wrap', ...flags, '--', ...command], { env, cwd: home });
      let id = 0;
      const wrap = {
        child,
        lines: [],
        messages: [],
        stderr: '',
        exited: once(child, 'close').then(([code]) => code),
        write: (line) => child.stdin.write(`${line}\n`),
        send: (message) => wrap.write(JSON.stringify({ jsonrpc: '2.0', ...message })),
        async answerTo(asked) {
          const find = () => wrap.messages.find((each) => each.id === asked && !each.method);
          await expect.poll(find, { interval: 5 }).toBeDefined();
          return find();
        },
        ask: (method, params, asked = ++id) => (
          wrap.send({ id: asked, method, params }),
          wrap.answerTo(asked)
        ),
        call: (name, args, asked) => wrap.ask('tools/call', { name, arguments: args }, asked),
        initialize: () => wrap.ask('initialize', { protocolVersion: '2025-11-25', capabilities: {} }),
      };
      child.stdin.on('error', () => {});
      child.stderr.setEncoding('utf8').on('data', (text) => (wrap.stderr += text));
      createInterface({ input: child.stdout }).on('line', (line) => {
        wrap.lines.push(line);
        wrap.messages.push(JSON.parse(line));
      });
      atEnd(() => (child.kill(), wrap.exited));
      return wrap;
    },
  };
}
