import { z } from 'zod';
import { text } from '../core/options.ts';
import type { Identity } from '../core/principal.ts';
import type { Problem } from '../core/problem.ts';
import { compilePolicy } from '../policy/compile/compile.ts';
import { entryShape, guardOptions, policyShape } from '../policy/options.ts';
import type { Policy } from '../policy/policy.ts';
import { supervisionShape } from '../supervision/options.ts';

/** Whoever starts a wrap. The state is in their own folder, so they need no name, and their wraps share marks. */
export const LOCAL_USER: Identity = {
  issuer: 'gatehouse:wrap',
  sub: 'local',
  scopes: [],
  claims: {},
  unverified: {},
  overage: [],
};

const {
  permission: _permission,
  scopes: _scopes,
  as: _as,
  description: _description,
  ...narrowing
} = entryShape;
const entry = z.strictObject(narrowing).transform((given) => ({ ...given, permission: '*', scopes: [] }));
const entries = z
  .record(text, z.union([entry, z.literal(false)], 'expected settings such as when or marks, or false'))
  .prefault({})
  // Naming the command declares all that it offers. Every entry that fits a name applies, so the others narrow this one.
  .transform((given) => ({ '*': entry.parse({}), ...given }));

const upstream = z.strictObject({ tools: entries, prompts: entries, resources: entries });
const { roles: _roles, rules: _rules, ...bounds } = policyShape;

export const policyFileSchema = z.strictObject({
  ...bounds,
  guards: z.array(guardOptions.omit({ match: true })).default([]),
  markTtl: supervisionShape.markTtl,
  upstreams: z.record(text, upstream).default({}),
});

export interface LocalPolicy {
  readonly policy: Policy;
  readonly markTtl: number;
  readonly problems: readonly Problem[];
}

/** The gateway's own kind of policy, with one role that holds everything. */
export function compileLocalPolicy(file: z.output<typeof policyFileSchema>, name: string): LocalPolicy {
  const upstreams = Object.entries({ [name]: upstream.parse({}), ...file.upstreams });
  const { issuer } = LOCAL_USER;
  const compiled = compilePolicy({
    ...file,
    issuers: [{ issuer }],
    roles: { user: ['*'] },
    rules: [{ match: { issuer: [issuer] }, role: ['user'] }],
    upstreams: Object.fromEntries(upstreams.map(([each, options]) => [each, { ...options, scopes: [] }])),
    // Whether anyone can approve is known only when a call is held, since a gateway comes and goes.
    admin: {},
  });
  return { ...compiled, markTtl: file.markTtl };
}
