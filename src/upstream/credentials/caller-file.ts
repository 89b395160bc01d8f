import { httpUrl } from '../../core/options.ts';
import { KEY_ISSUER } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import { parseYaml, withPlainLineEnds } from '../../yaml/syntax.ts';
import type { YamlNode } from '../../yaml/syntax.ts';
import { headerValue } from '../options.ts';

/** Any other tag is likely the start of a credential, which YAML would drop. */
const HARMLESS_TAGS = new Set([undefined, '!!str', '!!map']);

/** An issuer is a URL, so it holds no space. Only ASCII is folded: `K`, the Kelvin sign, is not a `k`. */
function keyOf(issuer: string, field: 'sub' | 'email', name: string): string {
  const folded = field === 'email' ? name.replaceAll(/[A-Z]+/g, (upper) => upper.toLowerCase()) : name;
  return `${issuer} ${field} ${folded}`;
}

/** An actor has an `email` only if its issuer has verified it. */
export function entryFor<Entry>(entries: ReadonlyMap<string, Entry>, actor: Actor): Entry | undefined {
  const { issuer, sub, email } = actor;
  const bySub = entries.get(keyOf(issuer, 'sub', sub));
  return bySub ?? (email === undefined ? undefined : entries.get(keyOf(issuer, 'email', email)));
}

/**
 * Reads the text of a `perCaller` file: issuer, then `sub` or `email`, then caller, then credential. Any word
 * in a broken file may be a secret, so an error gives a line and quotes nothing.
 */
export function parseCallerFile<Entry>(
  written: string,
  toEntry: (secret: string) => Entry,
): Map<string, Entry> {
  const text = withPlainLineEnds(written);
  const fault = ({ at }: { at: number }, what: string) =>
    new Error(`line ${text.slice(0, at).split('\n').length}: ${what}`);
  const documents = parseYaml(text);
  if (!Array.isArray(documents)) throw fault(documents, 'this is not valid YAML');
  const [contents, another] = documents;
  if (another) throw fault(another, 'this is not valid YAML (a second document)');

  // Nothing is read as a number, so a numeric `sub` keeps every digit.
  const textOf = (node: YamlNode | undefined) => {
    if (node && !HARMLESS_TAGS.has(node.tag)) throw fault(node, 'this is not valid YAML (a leading !)');
    return node?.kind === 'scalar' ? node.text.trim() : undefined;
  };
  const pairsOf = (node: YamlNode | undefined, expected: string) => {
    if (!node || textOf(node) === '') return [];
    if (node.kind !== 'map') throw fault(node, `expected ${expected}`);
    const { items } = node;
    return items.flatMap((key, at) =>
      at % 2 === 0 ? { name: textOf(key) ?? '', key, value: items[at + 1] } : [],
    );
  };

  const entries = new Map<string, Entry>();
  for (const issuer of pairsOf(contents, "an issuer's URL, followed by a colon")) {
    if (issuer.name !== KEY_ISSUER && !httpUrl.safeParse(issuer.name).success)
      throw fault(issuer.key, "expected an issuer's URL");
    for (const { name: field, key, value } of pairsOf(issuer.value, '"sub:" or "email:"')) {
      if (field !== 'sub' && field !== 'email') throw fault(key, 'expected "sub:" or "email:"');
      for (const caller of pairsOf(value, '"caller: credential"')) {
        const secret = headerValue.safeParse(textOf(caller.value));
        if (!caller.name || !secret.success)
          throw fault(caller.key, 'expected a caller and a credential that is one line of ASCII');
        const found = keyOf(issuer.name, field, caller.name);
        if (entries.has(found)) throw fault(caller.key, 'this caller is listed twice');
        entries.set(found, toEntry(secret.data));
      }
    }
  }
  return entries;
}
