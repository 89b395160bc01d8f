import { isSafeNumber } from 'lossless-json';
import { InexactNumber, isObject } from '../core/json.ts';
import type { Json, JsonObject } from '../core/json.ts';
import type { Path } from '../core/problem.ts';
import type { YamlError, YamlCollection, YamlNode, YamlScalar } from './syntax.ts';

const WORDS = new Map<string, Json>([
  ...['', '~', 'null', 'Null', 'NULL'].map((word) => [word, null] as const),
  ...['true', 'True', 'TRUE'].map((word) => [word, true] as const),
  ...['false', 'False', 'FALSE'].map((word) => [word, false] as const),
]);
const DECIMAL = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;
/** YAML 1.2 section 10.3.2. An id such as `0123` or `7e51` fits, and would lose its spelling. */
const OTHER_NUMBER = /^(?:[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?|0x[\da-f]+|0o[0-7]+|[-+]?\.inf|\.nan)$/i;
/** Emoji and some scripts need invisible joiners, but never beside ASCII. */
const PASTED = /^[‘’“”„`]|(?:^|[ -~])\p{Cf}/u;
const MAX_ALIASED_VALUES = 1_000_000;

export const QUOTE_IT = "Put the whole value in quotes, as in '*', '${NAME}' or '!has(args.id)'.";

interface Anchored {
  readonly node: YamlNode;
  readonly value: Json;
  readonly size: number;
}

type Members = Map<string, readonly [key: YamlNode, value: YamlNode]>;

const isMerge = (key: YamlNode) => key.kind === 'scalar' && key.plain && key.text === '<<';

/** The data of one YAML document. Whatever could be read in two ways is a fault. */
export class YamlValues {
  readonly faults: YamlError[] = [];
  readonly value: Json;
  readonly #anchors = new Map<string, Anchored>();
  readonly #targets = new Map<YamlNode, YamlNode>();
  readonly #members = new Map<YamlNode, Members>();
  #size = 0;
  #aliased = 0;
  readonly #root: YamlNode;

  constructor(root: YamlNode) {
    this.#root = root;
    this.value = this.#read(root);
  }

  /** Where the path ends, or the last part of it that is written. */
  offsetOf(path: Path, atKey: boolean): number {
    let node = this.#root;
    let offset = 0;
    for (const step of path) {
      node = this.#targets.get(node) ?? node;
      const member = node.kind === 'map' ? this.#membersOf(node).get(String(step).trim()) : undefined;
      const next = node.kind === 'list' && typeof step === 'number' ? node.items[step] : member?.[1];
      if (!next) break;
      offset = member && (atKey || next.kind !== 'scalar' || next.text === '') ? member[0].at : next.at;
      node = next;
    }
    return offset;
  }

  #read(node: YamlNode): Json {
    if (node.kind === 'alias') return this.#follow(node, node.name);
    // `when: ! has(args.id)` would otherwise lose its negation.
    if (node.tag !== undefined) this.#fault(node, 'YAML takes a leading ! for a tag, and drops it', QUOTE_IT);
    const before = this.#size++;
    const value =
      node.kind === 'scalar'
        ? this.#scalar(node)
        : node.kind === 'list'
          ? node.items.map((item) => this.#read(item))
          : this.#map(node);
    if (node.anchor !== undefined) this.#anchors.set(node.anchor, { node, value, size: this.#size - before });
    return value;
  }

  #follow(alias: YamlNode, name: string): Json {
    const anchored = this.#anchors.get(name);
    if (!anchored)
      return this.#fault(alias, 'YAML takes a leading * for an alias, and no anchor fits', QUOTE_IT);
    if (this.#aliased > MAX_ALIASED_VALUES) return null;
    this.#size += anchored.size;
    this.#aliased += anchored.size;
    if (this.#aliased > MAX_ALIASED_VALUES) return this.#fault(alias, 'aliases repeat over a million values');
    this.#targets.set(alias, anchored.node);
    return anchored.value;
  }

  #scalar(node: YamlScalar): Json {
    const { text } = node;
    if (!node.plain) return text;
    const word = WORDS.get(text);
    if (word !== undefined) return word;
    if (!OTHER_NUMBER.test(text)) return this.#text(node);
    if (DECIMAL.test(text)) return isSafeNumber(text) ? Number(text) : new InexactNumber(text);
    return this.#fault(
      node,
      'this could be a number or text',
      'Put text in quotes. Write a number as 12 or 0.5.',
    );
  }

  #text(node: YamlScalar): string {
    if (node.plain && PASTED.test(node.text)) {
      const message =
        'this has a curly quote, a backtick or an invisible character, which would become part of it';
      this.#fault(node, message, 'Type it again, with straight quotes.');
    }
    return node.text;
  }

  #map(node: YamlCollection): JsonObject {
    const object: JsonObject = {};
    // Names are trimmed later, and the second of two would then replace the first.
    const taken = new Set<string>();
    let merged: JsonObject[] = [];
    for (let at = 0; at < node.items.length; at += 2) {
      const key = node.items[at];
      const item = node.items[at + 1];
      if (!key || !item) break;
      const name = this.#key(key);
      const value = this.#read(item);
      if (name === undefined) continue;
      if (taken.has(name.trim()))
        this.#fault(key, `the key "${name.trim()}" is given twice`, 'Keep one, or join the two.');
      taken.add(name.trim());
      if (!isMerge(key)) object[name] = value;
      else {
        const maps = Array.isArray(value) ? value : [value];
        merged = maps.filter(isObject);
        if (merged.length < maps.length) this.#fault(key, 'only maps can be merged with <<');
      }
    }
    // A map's own keys come first, then those of each merged map in turn.
    for (const map of merged) {
      for (const name in map) {
        if (!taken.has(name.trim())) object[name] = map[name];
        taken.add(name.trim());
      }
    }
    return object;
  }

  #key(node: YamlNode): string | undefined {
    if (node.kind !== 'scalar' || node.tag !== undefined)
      this.#fault(node, 'a key must be plain text', 'Put one that starts with *, !, { or [ in quotes.');
    else if (node.text.trim() === '__proto__') this.#fault(node, 'no key may be named __proto__');
    else return this.#text(node);
    return undefined;
  }

  /** A map's members by name. They are indexed on demand, since most maps are never asked for a position. */
  #membersOf(written: YamlNode): Members {
    const node = this.#targets.get(written) ?? written;
    let members = this.#members.get(node);
    if (members) return members;
    this.#members.set(node, (members = new Map()));
    const items = node.kind === 'map' ? node.items : [];
    for (const [at, key] of items.entries()) {
      const item = items[at + 1];
      if (at % 2 === 1 || !item || key.kind !== 'scalar') continue;
      members.set(key.text.trim(), [key, item]);
      const merged = isMerge(key) ? (item.kind === 'list' ? item.items : [item]) : [];
      for (const map of merged)
        for (const [name, member] of this.#membersOf(map)) if (!members.has(name)) members.set(name, member);
    }
    return members;
  }

  #fault({ at }: YamlNode, message: string, fix?: string): null {
    this.faults.push({ at, message, fix });
    return null;
  }
}
