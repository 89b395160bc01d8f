import { hash } from 'node:crypto';
import type { Capability } from '../../core/capability.ts';
import type { Problem } from '../../core/problem.ts';
import type { EndpointNames, Owned } from '../../gate/settings.ts';
import type { Definitions } from '../../policy/analysis/candidates.ts';
import type { CompiledGrants } from '../../policy/policy.ts';
import type { MemberNames } from './member.ts';
import { NameRouter } from './name-router.ts';
import { UriRouter } from './uri-router.ts';

/** The parts of a loaded config that names follow from. */
export interface NamingSource {
  readonly config: { readonly upstreams: Readonly<Record<string, { readonly prefix?: string | undefined }>> };
  readonly policy: { readonly grants: CompiledGrants };
  readonly lock: ReadonlyMap<string, { readonly definitions: Definitions }>;
}

/** The names of one endpoint. They follow from the config and the lock, never from who asks or what is up. */
export class Directory implements EndpointNames {
  readonly members: ReadonlyMap<string, MemberNames>;
  /** Changes whenever a name or a description might. */
  readonly version: string;
  readonly #names: Readonly<Record<'tool' | 'prompt', NameRouter>>;
  readonly #uris: UriRouter;
  readonly #descriptions = new Map<string, string>();

  constructor(endpoint: string, { config, policy: { grants }, lock }: NamingSource) {
    const members = (grants.endpoints.get(endpoint)?.members ?? []).flatMap((name) => {
      const tables = grants.upstreams.get(name);
      const prefix = config.upstreams[name]?.prefix ?? `${name}_`;
      return tables ? { name, prefix, tables, pinned: lock.get(name)?.definitions } : [];
    });
    this.members = new Map(members.map((member) => [member.name, member]));
    this.#names = { tool: new NameRouter('tool', members), prompt: new NameRouter('prompt', members) };
    this.#uris = new UriRouter(members);
    const shown = members.map(({ name, prefix, tables }) => {
      const entries = (['tool', 'prompt'] as const).flatMap((kind) =>
        tables[kind].entries.map(({ key, as, description }) => {
          if (description !== undefined) this.#descriptions.set(`${name} ${kind} ${key}`, description);
          return [key, as, description];
        }),
      );
      return [name, prefix, entries, tables.resource.fingerprint];
    });
    this.version = hash('sha256', JSON.stringify(shown), 'base64');
  }

  get problems(): Problem[] {
    return [...this.#names.tool.problems, ...this.#names.prompt.problems, ...this.#uris.problems];
  }

  ownerOf(capability: Capability): Owned | undefined {
    if (capability.kind === 'resource') {
      const member = this.#uris.ownerOf(capability);
      return member && { upstream: member.name, capability };
    }
    const owner = this.#names[capability.kind].ownerOf(capability.name);
    return owner && { upstream: owner.member.name, capability: { ...capability, name: owner.name } };
  }

  nameOf(upstream: string, capability: Capability): string | undefined {
    const member = this.members.get(upstream);
    if (!member) return undefined;
    if (capability.kind !== 'resource') return this.#names[capability.kind].nameOf(member, capability.name);
    return this.#uris.ownerOf(capability) === member ? capability.name : undefined;
  }

  /** The description that the config puts in place of the server's. */
  descriptionOf(upstream: string, { kind, name }: Capability): string | undefined {
    return this.#descriptions.get(`${upstream} ${kind} ${name}`);
  }
}

const directories = new WeakMap<CompiledGrants, Map<string, Directory>>();

/** The directory of each endpoint, which is made once for a loaded config. */
export function directoriesOf(source: NamingSource): ReadonlyMap<string, Directory> {
  return directories.getOrInsertComputed(
    source.policy.grants,
    ({ endpoints }) => new Map(endpoints.keys().map((name) => [name, new Directory(name, source)])),
  );
}
