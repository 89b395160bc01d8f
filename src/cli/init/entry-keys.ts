import type { Capability } from '../../core/capability.ts';
import { rootOfSkill } from '../../mcp/skills.ts';
import { patternOfTemplate, sampleOfTemplate, UriPattern } from '../../mcp/uri-pattern.ts';
import { faultOf, keyed } from '../../policy/compile/key-index.ts';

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
 * Further keys for the instances of a template that leave out path variables. A key that would also cover one of
 * `others` is left out, since that capability has a permission of its own, or no entry on purpose.
 */
export function shorterKeysOf(template: Capability, others: readonly Capability[]): string[] {
  const choices = template.name
    .split(OPTIONAL)
    .map((part, at) => (at % 2 === 1 ? shortenings(part) : [part]));
  if (choices.reduce((count, each) => count * each.length, 1) > MAX_EXPANSIONS) return [];
  const expansions = choices.reduce((starts, ends) =>
    starts.flatMap((start) => ends.map((end) => start + end)),
  );
  return expansions.slice(1).flatMap((name) => {
    const key = patternOfTemplate(name);
    if (whyUnfit({ ...template, name }, key)) return [];
    const [pattern, sample] = [new UriPattern(key), sampleOfTemplate(name)];
    const overlaps = (other: Capability) =>
      other.template
        ? pattern.matches(sampleOfTemplate(other.name)) ||
          new UriPattern(patternOfTemplate(other.name)).matches(sample)
        : pattern.matches(other.name);
    return others.some((other) => other.name !== template.name && overlaps(other)) ? [] : key;
  });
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
