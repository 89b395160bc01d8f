import { parseYaml, withPlainLineEnds } from '../../yaml/syntax.ts';
import type { YamlNode } from '../../yaml/syntax.ts';

/** Adds to a config that loads, in its text, so that its comments and layout stay. */
export class ConfigDraft {
  readonly #text: string;
  readonly #lineEnd: string;
  readonly #root: YamlNode | undefined;
  readonly #insertions: [offset: number, text: string][] = [];

  constructor(saved: string) {
    this.#lineEnd = saved.includes('\r\n') ? '\r\n' : '\n';
    this.#text = withPlainLineEnds(saved).replace(/(?<!\n)$/, '\n');
    const documents = parseYaml(this.#text);
    this.#root = Array.isArray(documents) ? documents[0] : undefined;
  }

  get text(): string {
    let text = this.#text;
    for (const [offset, added] of this.#insertions.toSorted(([a], [b]) => b - a))
      text = text.slice(0, offset) + added + text.slice(offset);
    return text.replaceAll('\n', this.#lineEnd);
  }

  /** Adds a last member to a top-level map, and says whether it could: one in braces is left alone. */
  addMember(key: string, lines: readonly string[]): boolean {
    const map = memberOf(this.#root, key);
    const first = map?.kind === 'map' ? map.items[0] : undefined;
    if (!map || !first || this.#text[map.at] === '{') return false;
    const indent = this.#lineBefore(first.at);
    // The map's lines, its own comments among them, are indented at least as far as its keys.
    const own = new RegExp(`(?:(?: *(?:#.*)?\\n)*${indent} *\\S.*\\n)*`, 'y');
    own.lastIndex = first.at - indent.length;
    own.test(this.#text);
    this.#insertions.push([own.lastIndex, `\n${lines.map((line) => line && indent + line).join('\n')}\n`]);
    return true;
  }

  /** Adds items, as YAML, to a role's list, and says whether it could. Other roles may repeat a list with an anchor. */
  addToRole(role: string, items: readonly string[]): boolean {
    const list = memberOf(memberOf(this.#root, 'roles'), role);
    if (list?.kind !== 'list' || list.anchor !== undefined) return false;
    const last = list.items.at(-1);
    if (!last) this.#insertions.push([list.at + 1, items.join(', ')]);
    else if (last.kind !== 'scalar') return false;
    else if (this.#text[list.at] === '[') {
      const quote = this.#text.charAt(last.at);
      const end = last.plain
        ? last.at + last.text.length
        : this.#text.indexOf(quote, last.at + last.text.length + 1) + 1;
      this.#insertions.push([end, items.map((item) => `, ${item}`).join('')]);
    } else {
      const dash = `${this.#lineBefore(list.at)}- `;
      this.#insertions.push([
        this.#text.indexOf('\n', last.at),
        items.map((item) => `\n${dash}${item}`).join(''),
      ]);
    }
    return true;
  }

  /** As many spaces as there are characters before this offset on its line. */
  #lineBefore(offset: number): string {
    return ' '.repeat(offset - this.#text.lastIndexOf('\n', offset) - 1);
  }
}

function memberOf(map: YamlNode | undefined, key: string): YamlNode | undefined {
  if (map?.kind !== 'map') return undefined;
  const at = map.items.findIndex(
    (item, index) => index % 2 === 0 && item.kind === 'scalar' && item.text === key,
  );
  return at === -1 ? undefined : map.items[at + 1];
}
