import type { Capability } from '../../core/capability.ts';
import { rootOfSkill } from '../../mcp/skills.ts';
import { patternOfTemplate, sampleOfTemplate } from '../../mcp/uri-pattern.ts';
import { faultOf, keyed, KeyIndex } from '../../policy/compile/key-index.ts';

/** YAML allows a key 1,024 characters, and an escaped one takes six. */
const MAX_KEY_LENGTH = 1000;
const MAX_EXPANSIONS = 16;
/** RFC 6570 section 3.2.1: these expressions leave no separator behind when their variables are undefined. */
const OPTIONAL = /(\{[/.][^{}]*\})/;

/** The keys that declare a capability. A skill has two, for its root directory and for all in it. */
export function keysOf({ name, template, skill }: Capability): string[] {
  const root = rootOfSkill(name);
  if (skill && root !== name) return [root, `${root}/{+path}`];
  return [template ? patternOfTemplate(name) : name];
}

/**
 * Further keys for the instances of each template that leave out path variables. A key that would also cover another
 * of the resources is left out, since that one has a permission of its own, or no entry on purpose.
 */
export function shorterKeys(resources: readonly Capability[]): Map<string, string[]> {
  const sampled = (owner: string, name: string, template: boolean | undefined) => ({
    ...keyed('resource', template ? patternOfTemplate(name) : name),
    owner,
    sample: template ? sampleOfTemplate(name) : name,
  });
  const candidates = resources.flatMap(({ name, template }) =>
    (template ? shorterTemplates(name) : []).map((shorter) => sampled(name, shorter, true)),
  );
  if (candidates.length === 0) return new Map();
  const listed = resources.map(({ name, template }) => sampled(name, name, template));
  const [candidateIndex, listedIndex] = [
    new KeyIndex('resource', candidates),
    new KeyIndex('resource', listed),
  ];
  const covering = new Set(
    listed.flatMap(({ owner, sample }) =>
      candidateIndex.exact(sample).filter((each) => each.owner !== owner),
    ),
  );
  const found = new Map<string, string[]>();
  for (const candidate of candidates) {
    const { key, owner, sample } = candidate;
    if (!covering.has(candidate) && listedIndex.exact(sample).every((each) => each.owner === owner))
      found.getOrInsert(owner, []).push(key);
  }
  return found;
}

function shorterTemplates(template: string): string[] {
  const choices = template.split(OPTIONAL).map((part, at) => (at % 2 === 1 ? shortenings(part) : [part]));
  if (choices.reduce((count, each) => count * each.length, 1) > MAX_EXPANSIONS) return [];
  const [, ...shorter] = choices.reduce((starts, ends) =>
    starts.flatMap((start) => ends.map((end) => start + end)),
  );
  return shorter.filter(
    (name) => !whyUnfit({ kind: 'resource', name, template: true }, patternOfTemplate(name)),
  );
}

/** `{/a,b}`, `{/a}` and nothing. */
function shortenings(expression: string): string[] {
  const names = expression.slice(2, -1).split(',', MAX_EXPANSIONS);
  return [...names.map((_, at) => `{${expression[1]}${names.slice(0, names.length - at).join(',')}}`), ''];
}

export function whyUnfit({ kind, name, template }: Capability, key: string): string | undefined {
  if (key.replaceAll(/[^ -~]|["'\\]/g, '\\u0000').length > MAX_KEY_LENGTH)
    return 'its name is too long for a key';
  const literal = template ? name.replaceAll(/\{[^{}]*\}/g, '') : name;
  if (literal.includes('*') || (kind === 'resource' && /[{}]/.test(literal)))
    return 'an entry with its name would be read as a pattern';
  if (key !== key.trim() || key === '__proto__' || key === '<<') return 'its name cannot be a key';
  return faultOf(kind, keyed(kind, key));
}
