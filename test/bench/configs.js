/** The configurations of Gatehouse that are measured. Each is a function of the plain one. */
import { AUDIENCE, PRINCIPALS, PUBLIC_URL } from './callers.js';
import { MEMBERS } from './catalogue.js';
import { DOMAIN } from './workloads.js';

/** A small policy, with every other setting at its default. */
export const plainConfig = ({ callers: { issuer, jwksUri }, upstream }) => ({
  publicUrl: PUBLIC_URL,
  issuers: [{ issuer, jwksUri }],
  roles: { reader: ['cases:read'], editor: ['cases:read', 'cases:write'] },
  rules: [
    { match: { domain: DOMAIN }, role: 'reader' },
    { match: { claim: { groups: 'editors' } }, role: 'editor' },
  ],
  upstreams: {
    cases: {
      url: `${upstream.origin}/mcp`,
      path: new URL(AUDIENCE).pathname,
      tools: {
        get_case: 'cases:read',
        stream_case: 'cases:read',
        delete_case: 'cases:write',
        'export_*': 'cases:read',
        'read_*': 'cases:read',
        'write_*': 'cases:write',
      },
      prompts: { triage_case: 'cases:read' },
      resources: { 'case://{id}': 'cases:read' },
    },
  },
});

function withUpstream(config, { tools, ...settings }) {
  const { cases } = config.upstreams;
  return { ...config, upstreams: { cases: { ...cases, ...settings, tools: { ...cases.tools, ...tools } } } };
}

export function behindEndpoint(config) {
  const { cases } = config.upstreams;
  const member = { url: new URL('/member/mcp', cases.url).href, path: false, tools: { '*': 'cases:read' } };
  const members = Object.fromEntries(MEMBERS.map((name) => [name, member]));
  return {
    ...config,
    endpoints: { all: { path: cases.path } },
    upstreams: { ...members, cases: { ...cases, path: false } },
  };
}

export function thirtyMembers(config) {
  const {
    upstreams: { cases: _, ...upstreams },
    ...rest
  } = behindEndpoint(config);
  return { ...rest, upstreams };
}

export const unsynced = (config) => ({ ...config, audit: { sync: false } });

export const supervised = (config) => ({
  ...withUpstream(config, {
    identity: true,
    tools: {
      get_case: { permission: 'cases:read', when: 'args.tenant == principal.domain && args.limit <= 100' },
    },
  }),
  guards: [{ name: 'hourly', budgets: [{ calls: 100_000_000, per: '1h' }] }],
});

const RULES = 10_000;
const CAPABILITIES = 5000;
const TEAMS = 50;

const times = (length, make) => Array.from({ length }, (_, index) => make(index));

const matches = [
  (index) => ({ sub: `user-${index * (PRINCIPALS / 10)}` }),
  (index) => ({ email: `user-${index}@${DOMAIN}` }),
  (index) => ({ claim: { groups: `team-${index}` } }),
  (index) => ({ domain: `customer-${index}.test`, client: 'agent' }),
];

/** Rules of every kind, some of which match; tools by name and by pattern, prompts and resources. */
export function largePolicy(config) {
  const permission = (index) => `area-${index % TEAMS}:use`;
  const declared = (share, name) =>
    Object.fromEntries(times(CAPABILITIES * share, (index) => [name(index), permission(index)]));
  const roles = Object.fromEntries(times(TEAMS, (index) => [`team-${index}`, [permission(index)]]));
  const rules = times(RULES, (index) => ({
    match: matches[index % matches.length](index),
    role: `team-${index % TEAMS}`,
  }));
  return {
    ...withUpstream(config, {
      tools: {
        ...declared(0.7, (index) => `tool_${index}`),
        ...declared(0.1, (index) => `family_${index}_*`),
      },
      prompts: declared(0.1, (index) => `prompt_${index}`),
      resources: declared(0.1, (index) => `doc://shelf-${index}/{id}`),
    }),
    roles: { ...config.roles, ...roles },
    rules: [...config.rules, ...rules],
  };
}
