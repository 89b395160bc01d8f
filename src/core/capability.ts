export const KINDS = ['tool', 'prompt', 'resource'] as const;
export type Kind = (typeof KINDS)[number];

export interface Capability {
  readonly kind: Kind;
  /** A tool's or a prompt's name, or a resource's URI. */
  readonly name: string;
  /** The name is a URI template, as in `resources/templates/list`. */
  readonly template?: boolean;
  /** The name is the URI of a skill's `SKILL.md`, and stands for the skill, as in `skills/list`. */
  readonly skill?: boolean;
}

/** How a capability stands against the lock file. `unchecked` is pinned, on an upstream that has not been listed yet. */
export type PinStatus = 'pinned' | 'changed' | 'unpinned' | 'unchecked';

/** Which of a server's lists holds a capability. */
export const categoryOf = ({ kind, template, skill }: Capability) =>
  template ? 'template' : skill ? 'skill' : kind;

/** As written in reports and records: `update_case`, `prompt:triage_case`, `resource:cases://all`. */
export function capabilityLabel({ kind, name }: Capability): string {
  return kind === 'tool' ? name : `${kind}:${name}`;
}

export function parseCapabilityLabel(label: string): Capability {
  const kind = KINDS.find((candidate) => label.startsWith(`${candidate}:`));
  if (!kind) return { kind: 'tool', name: label };
  return resolveTemplate({ kind, name: label.slice(kind.length + 1) });
}

/** For the places where a resource may be named by its URI or by its template. */
export function resolveTemplate(capability: Capability): Capability {
  const isTemplate = capability.kind === 'resource' && capability.name.includes('{');
  return isTemplate ? { ...capability, template: true } : capability;
}
