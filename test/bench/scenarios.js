/** What is compared, and the target of each comparison. */
import { KB } from './catalogue.js';
import { behindEndpoint, largePolicy, supervised, thirtyMembers, unsynced } from './configs.js';
import { gatehouse } from './gatehouse.js';
import { fixedBearer, linkedAccounts } from './links.js';
import { civic, fastify, forwarder, haproxy, nginx } from './peers.js';
import { gatehouseOnStdio, mcpProxy, supergateway } from './stdio.js';
import { cost, flatMemory, latency, linear, streamMemory, throughput } from './targets.js';
import * as load from './workloads.js';

const on = (proxy, workload = load.small, more) => ({ proxy, workload, ...more });

const plain = gatehouse();
const withoutSync = gatehouse({ configure: unsynced });

const scanning = gatehouse({
  configure: (config) => ({ ...config, guards: [{ scan: [{ find: ['secrets', 'cards'] }] }] }),
});

const sizes = {
  'args-64kb': load.largeArguments(64 * KB),
  'args-640kb': load.largeArguments(640 * KB),
  'result-1mb': load.largeResults(1),
  'result-10mb': load.largeResults(10),
};

export const scenarios = {
  small: {
    title: 'a small tools/call with default settings',
    // The Civic proxy takes no call without a session.
    contenders: {
      gatehouse: on(plain),
      fastify: on(fastify),
      civic: on(civic, load.inSession),
      nginx: on(nginx),
    },
    targets: [
      throughput('gatehouse', 'fastify', { atLeast: 2.5 }),
      throughput('gatehouse', 'civic', { atLeast: 7 }),
      throughput('gatehouse', 'nginx'),
    ],
  },
  unsynced: {
    title: 'the same with audit.sync: false',
    contenders: { gatehouse: on(withoutSync), fastify: on(fastify), haproxy: on(haproxy) },
    targets: [
      throughput('gatehouse', 'fastify', { atLeast: 2.5 }),
      throughput('gatehouse', 'haproxy', { atLeast: 0.6 }),
    ],
  },
  linked: {
    title: "a call with each person's linked token, beside one with a fixed bearer",
    contenders: { linked: on(gatehouse(linkedAccounts)), bearer: on(gatehouse(fixedBearer)) },
    targets: [throughput('linked', 'bearer', { atLeast: 0.9 })],
  },
  latency: {
    title: 'one call at a time, with audit.sync: false',
    connections: 1,
    seconds: 3,
    // One connection makes too few calls for V8 to finish optimising.
    warmUpConnections: 64,
    contenders: { gatehouse: on(withoutSync), fastify: on(fastify) },
    targets: [latency('gatehouse', 'fastify', { below: 1 })],
  },
  'new-tokens': {
    title: 'every token new, with audit.sync: false',
    contenders: { gatehouse: on(withoutSync, load.newTokens), fastify: on(fastify, load.newTokens) },
    targets: [throughput('gatehouse', 'fastify', { atLeast: 1 })],
  },
  transports: {
    title: 'SSE answers, a 2025 session and 2026-07-28',
    contenders: {
      plain: on(plain),
      sse: on(plain, load.streamed),
      session: on(plain, load.inSession),
      stateless: on(plain, load.stateless),
    },
    targets: ['sse', 'session', 'stateless'].map((name) => throughput(name, 'plain', { atLeast: 0.9 })),
  },
  stdio: {
    title: 'a small tools/call to a command, in eight sessions',
    contenders: {
      gatehouse: on(gatehouseOnStdio, load.fewSessions),
      supergateway: on(supergateway, load.fewSessions),
      'mcp-proxy': on(mcpProxy, load.fewSessions),
    },
    targets: ['supergateway', 'mcp-proxy'].map((name) => throughput('gatehouse', name, { atLeast: 2 })),
  },
  kinds: {
    title: 'prompts and resources, against tools',
    contenders: { tools: on(plain), prompts: on(plain, load.prompts), resources: on(plain, load.resources) },
    targets: [throughput('prompts', 'tools'), throughput('resources', 'tools')],
  },
  supervised: {
    title: 'a budget, a when rule and identity together',
    contenders: {
      plain: on(plain),
      sqlite: on(gatehouse({ configure: supervised })),
      redis: on(gatehouse({ configure: supervised, redis: true })),
    },
    targets: ['sqlite', 'redis'].map((name) => throughput(name, 'plain', { atLeast: 0.75 })),
  },
  scan: {
    title: 'results scanned for secrets and cards',
    contenders: { plain: on(plain), scanned: on(scanning) },
    targets: [throughput('scanned', 'plain', { atLeast: 0.85 })],
  },
  'scan-large': {
    title: 'the same for results of 1 MB',
    connections: 4,
    contenders: { plain: on(plain, sizes['result-1mb']), scanned: on(scanning, sizes['result-1mb']) },
    targets: [
      {
        label: 'CPU ms per MB scanned',
        needs: ['scanned', 'plain'],
        read: (scanned, unscanned) => (scanned.cpuMicroseconds - unscanned.cpuMicroseconds) / 1000,
        goal: { below: 3 },
      },
    ],
  },
  'large-policy': {
    title: '10,000 rules and 5,000 capabilities',
    contenders: { small: on(plain), large: on(gatehouse({ configure: largePolicy })) },
    targets: [throughput('large', 'small', { atLeast: 0.9 })],
  },
  list: {
    title: 'a pinned list of 500 tools, half of them hidden',
    contenders: {
      gatehouse: on(gatehouse({ pinned: true }), load.halfList),
      forwarder: on(forwarder, load.wholeList),
    },
    targets: [throughput('gatehouse', 'forwarder', { atLeast: 0.8 }), cost('gatehouse', 'forwarder')],
  },
  endpoint: {
    title: 'a call through an endpoint of 31 members, against the direct path',
    contenders: {
      direct: on(plain, load.inSession),
      endpoint: on(gatehouse({ configure: behindEndpoint }), load.prefixed),
    },
    targets: [throughput('endpoint', 'direct', { atLeast: 0.8 })],
  },
  'merged-list': {
    title: 'a warm list of 1,500 tools from 30 members',
    connections: 4,
    contenders: {
      gatehouse: on(gatehouse({ configure: thirtyMembers }), { ...load.mergedList, sessions: true }),
      forwarder: on(forwarder, load.mergedList),
    },
    targets: [throughput('gatehouse', 'forwarder', { atLeast: 0.5 }), cost('gatehouse', 'forwarder')],
  },
  'large-messages': {
    title: 'large arguments and large results',
    connections: 4,
    seconds: 1,
    contenders: Object.fromEntries(
      Object.entries(sizes).flatMap(([name, workload]) => [
        [name, on(plain, workload)],
        [`${name}-forwarder`, on(forwarder, workload)],
      ]),
    ),
    targets: [
      linear('args-640kb', 'args-64kb', 10),
      linear('result-10mb', 'result-1mb', 10),
      ...Object.keys(sizes).map((name) => throughput(name, `${name}-forwarder`)),
    ],
  },
  'idle-streams': {
    title: 'calls beside 10,000 idle streams',
    contenders: { alone: on(plain), beside: on(plain, load.small, { streams: 10_000 }) },
    targets: [streamMemory('beside', { atMost: 40 }), throughput('beside', 'alone', { atLeast: 0.9 })],
  },
  floods: {
    title: 'refusals and bad tokens, against allowed calls with new tokens',
    contenders: {
      allowed: on(plain, load.newTokens),
      refusals: on(plain, load.refused),
      'bad-tokens': on(plain, load.badTokens),
    },
    targets: ['refusals', 'bad-tokens'].map((name) => cost(name, 'allowed', { below: 1 })),
  },
  soak: {
    title: 'ten minutes of mixed load',
    onRequest: true,
    seconds: 30,
    rounds: 20,
    contenders: { gatehouse: on(plain, load.mixed) },
    targets: [flatMemory('gatehouse')],
  },
};
