import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ALL_CLIENTS, CLIENT_2_SESSIONS, CLIENT_2_STATELESS, connect, SDK_1 } from '../support/clients.js';
import { startCommandGateway, valueOf } from './world.js';

const call = (client, kind, params, options) =>
  kind === SDK_1 ? client.callTool(params, undefined, options) : client.callTool(params, options);

describe.for(['legacy', 'modern'])('a %s command', (ERA) => {
  test.for(ALL_CLIENTS)(
    'gives %s lists, calls, reads, progress, cancellation and list changes',
    async (kind) => {
      const { alice, server } = await startCommandGateway({ env: { ERA } });
      let changes = 0;
      const listChanged = { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => changes++ } };
      const client = await connect(kind, alice, { listChanged });
      expect([client.getServerVersion().name, client.getInstructions()]).toEqual(['scripted', 'Be brief.']);
      expect((await client.listTools()).tools.map(({ name }) => name)).toContain('echo');
      expect((await client.readResource({ uri: 'note://a' })).contents).toEqual([
        { uri: 'note://a', text: 'read' },
      ]);

      const progress = [];
      const onprogress = ({ message }) => progress.push(message);
      expect(
        valueOf(
          await call(client, kind, { name: 'echo', arguments: { value: 'hi', delay: 30 } }, { onprogress }),
        ),
      ).toBe('hi');
      expect(progress).toEqual(['hi']);

      const abort = new AbortController();
      const slow = { name: 'echo', arguments: { value: 'slow', delay: 60_000 } };
      await expect(
        call(client, kind, slow, { signal: abort.signal, onprogress: () => abort.abort() }),
      ).rejects.toThrow();
      const { id } = server.received('tools/call').at(-1);
      await expect
        .poll(() => server.received('notifications/cancelled'))
        .toMatchObject([{ params: { requestId: id } }]);

      const notify = { name: 'notify', arguments: { method: 'notifications/tools/list_changed' } };
      await expect.poll(async () => (await call(client, kind, notify)) && changes).toBeGreaterThan(0);
      expect(server.pids()).toHaveLength(1);
      const versioned = server
        .received('tools/call')
        .map(({ params }) => 'io.modelcontextprotocol/protocolVersion' in (params._meta ?? {}));
      expect(new Set(versioned)).toEqual(new Set([ERA === 'modern']));
    },
  );
});

test.for([
  ['legacy', CLIENT_2_STATELESS],
  ['modern', SDK_1],
])('a %s server that asks for input gives %s a readable error', async ([ERA, kind]) => {
  const { alice } = await startCommandGateway({ env: { ERA }, process: { per: 'session' } });
  const client = await connect(kind, alice, { capabilities: { sampling: {} } });
  expect(
    await client.callTool({ name: 'ask', arguments: { method: 'sampling/createMessage' } }),
  ).toMatchObject({
    isError: true,
    content: [{ text: expect.stringContaining('cannot pass between their versions') }],
  });
  expect(client.getServerCapabilities()).toEqual({ tools: { listChanged: true }, resources: {} });
});

test('input_required passes between a modern server and a modern client', async () => {
  const { alice } = await startCommandGateway({ env: { ERA: 'modern' } });
  const { json } = await alice.askStateless('tools/call', {
    name: 'ask',
    arguments: { method: 'elicitation/create' },
  });
  expect(json.result).toMatchObject({ resultType: 'input_required', requestState: expect.any(String) });
});

test('each legacy session of a modern server has its own process, per session, until it ends', async () => {
  const { alice, server } = await startCommandGateway({
    env: { ERA: 'modern' },
    process: { per: 'session' },
  });
  const sessions = [await alice.inSession(), await alice.inSession()];
  for (const session of sessions) expect(valueOf(await session.call('whoami')).count).toBe(1);
  await sessions[0].send('DELETE');
  await expect.poll(() => server.running().length).toBe(1);
});

test.for([
  ['principal', undefined, ['modern', 'modern']],
  ['session', undefined, ['legacy', 'modern']],
  ['principal', 'reject', ['modern', 'modern']],
])('per %s, the official server with legacy: %s speaks %j', async ([per, LEGACY = 'serve', eras]) => {
  const command = [process.execPath, join(import.meta.dirname, 'sdk-server.js')];
  const { alice } = await startCommandGateway({ command, env: { LEGACY }, process: { per } });
  const spoken = [];
  for (const kind of [CLIENT_2_SESSIONS, CLIENT_2_STATELESS])
    spoken.push(valueOf(await (await connect(kind, alice)).callTool({ name: 'era' })));
  expect(spoken).toEqual(eras);
});
