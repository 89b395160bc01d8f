import { KINDS } from '../../core/capability.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import { PLURAL } from '../../mcp/vocabulary.ts';
import type { PolicyOptions } from '../options.ts';
import type { Rule } from '../policy.ts';

/** A key's entry, as the one rule that grants to it. */
export interface KeyGrant extends Rule {
  /** A key has every scope, which is to say each one that the policy names. */
  readonly scopes: readonly string[];
  readonly upstreams: readonly string[] | undefined;
}

export function compileKeys({ keys, upstreams, endpoints = {} }: PolicyOptions): Map<string, KeyGrant> {
  if (!keys) return new Map();
  const named = Object.values(upstreams).flatMap((upstream) =>
    [upstream, ...KINDS.flatMap((kind) => Object.values(upstream[PLURAL[kind]]))].flatMap((each) =>
      each ? each.scopes : [],
    ),
  );
  const scopes = [...new Set([...named, ...Object.values(endpoints).flatMap((endpoint) => endpoint.scopes)])];
  return new Map(
    Object.entries(keys).map(([name, { role, upstreams: only }]) => {
      const match = { issuer: [KEY_ISSUER], sub: [name] };
      return [name, { match, role, path: ['keys', name], scopes, upstreams: only }];
    }),
  );
}
