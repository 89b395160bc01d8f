import type { Capability, Kind } from '../core/capability.ts';
import type { JsonObject } from '../core/json.ts';
import { APPS_EXTENSION } from './apps.ts';
import { SKILLS_EXTENSION } from './skills.ts';

/** The reserved `_meta` keys that the gate reads or writes. */
export const META = {
  protocolVersion: 'io.modelcontextprotocol/protocolVersion',
  clientCapabilities: 'io.modelcontextprotocol/clientCapabilities',
  relatedTask: 'io.modelcontextprotocol/related-task',
  subscriptionId: 'io.modelcontextprotocol/subscriptionId',
} as const;

/** Extensions that add no method, or only methods that the method table covers. */
export const PASSED_EXTENSIONS: ReadonlySet<string> = new Set([
  'io.modelcontextprotocol/tasks',
  APPS_EXTENSION,
  SKILLS_EXTENSION,
  'io.modelcontextprotocol/oauth-client-credentials',
  'io.modelcontextprotocol/enterprise-managed-authorization',
]);

/** How the protocol and the config name each kind in the plural. */
export const PLURAL = { tool: 'tools', prompt: 'prompts', resource: 'resources' } as const satisfies Record<
  Kind,
  string
>;

export interface List {
  readonly method: string;
  /** The member of the result that holds the definitions. */
  readonly member: string;
  /** The member of a definition that names it. */
  readonly nameMember: string;
  readonly kind: Kind;
  readonly template: boolean;
  readonly skill?: true;
}

export const SKILLS: List = {
  method: 'skills/list',
  member: 'skills',
  nameMember: 'uri',
  kind: 'resource',
  template: false,
  skill: true,
};

export const LISTS: readonly List[] = [
  { method: 'tools/list', member: 'tools', nameMember: 'name', kind: 'tool', template: false },
  { method: 'prompts/list', member: 'prompts', nameMember: 'name', kind: 'prompt', template: false },
  { method: 'resources/list', member: 'resources', nameMember: 'uri', kind: 'resource', template: false },
  {
    method: 'resources/templates/list',
    member: 'resourceTemplates',
    nameMember: 'uriTemplate',
    kind: 'resource',
    template: true,
  },
  SKILLS,
];

export function capabilityOf(
  { kind, template, skill, nameMember }: List,
  definition: JsonObject,
): Capability | undefined {
  const name = definition[nameMember];
  return typeof name === 'string' ? { kind, name, template, ...(skill && { skill }) } : undefined;
}

export const PROGRESS_TOKEN = ['params', '_meta', 'progressToken'];
