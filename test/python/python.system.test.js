import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addressesOf, runCli, start, startCli } from '../support/cli.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';

/** `MCP_PYTHON` names a Python that has both libraries. `.ci/run` installs one. */
const python = (script, args, env) =>
  start(process.env.MCP_PYTHON ?? 'python3', ['-B', join(import.meta.dirname, script), ...args], {
    env: { FASTMCP_CHECK_FOR_UPDATES: 'off', ...env },
  });

const DENIED = { hidden: { isError: true, text: expect.stringContaining('policy_denied') } };

test.each([
  ['mcp', 'as init writes it', '', { endedBy: 403 }],
  ['fastmcp', 'as init writes it', '', { endedBy: 403 }],
  ['fastmcp', 'with refusals in band', '    refusals: in-band\n', DENIED],
])(
  'a Python server on %s serves both Python clients, with the config %s',
  { timeout: 120_000 },
  async (library, _, setting, forHiddenTool) => {
    const [issuer, cwd, server] = [await startIssuer(), scratchFolder(), python('server.py', [library])];
    const [upstream] = await server.until(/http:\S+\/mcp/);
    const flags = ['--upstream', upstream, '--issuer', issuer.url, '--domain', 'acme.test'];
    expect(await runCli(['init', ...flags], { cwd })).toMatchObject({ code: 0 });
    const file = join(cwd, 'gatehouse.yaml');
    const written = readFileSync(file, 'utf8').replaceAll(/port: \d+/g, 'port: 0');
    writeFileSync(file, setting ? written.replace(/^ +refusals:.*\n/m, setting) : written);
    const { url } = await addressesOf(startCli(['serve', '--max-tool-calls', '4'], { cwd }));

    for (const client of ['mcp', 'fastmcp']) {
      const TOKEN = await issuer.token({ sub: client, hd: 'acme.test', aud: 'http://127.0.0.1:8080/mcp' });
      const { code, stdout, stderr } = await python('client.py', [client, `${url}/mcp`], { TOKEN }).exited;
      expect(code, stderr).toBe(0);
      expect(JSON.parse(stdout)).toEqual({
        tools: ['add', 'broken'],
        allowed: { isError: false, text: '9007199254740993' },
        progress: [1, 2],
        failed: { isError: true, text: expect.stringContaining('no such case') },
        resource: 'case 7',
        prompt: 'Triage 7 ☂',
        overBudget: { isError: true, text: expect.stringContaining('budget_exhausted') },
        ...forHiddenTool,
      });
    }
    expect(server.stdout.match(/ran (add|delete_case)/g)).toEqual(['ran add', 'ran add']);
  },
);
