import { EVENT_ID, getScalarValue, parseEvents, SCALAR_STYLE, YAMLException } from 'js-yaml';
import type { Event } from 'js-yaml';

interface YamlNodeBase {
  /** The offset in the text. */
  readonly at: number;
  readonly anchor?: string | undefined;
  readonly tag?: string | undefined;
}

export interface YamlScalar extends YamlNodeBase {
  readonly kind: 'scalar';
  readonly text: string;
  /** Whether the scalar has no quotes, and so may be a number, a boolean or nothing. */
  readonly plain: boolean;
}

export interface YamlCollection extends YamlNodeBase {
  readonly kind: 'list' | 'map';
  /** In a map, keys and values in turn. */
  readonly items: YamlNode[];
}

/** YAML as it is written, before any of it is given a meaning. */
export type YamlNode =
  | YamlScalar
  | YamlCollection
  | (YamlNodeBase & { readonly kind: 'alias'; readonly name: string });

export interface YamlError {
  readonly at: number;
  readonly message: string;
  readonly fix?: string | undefined;
}

/** An offset's line is found by counting `\n`, and YAML also ends one with `\r`. */
export const withPlainLineEnds = (text: string) => text.replaceAll(/\r\n?/g, '\n');

/** The documents of a text that are not empty, or its first fault of syntax: what a parser says after that is a guess. */
export function parseYaml(text: string): YamlNode[] | YamlError {
  try {
    return treeOf(parseEvents(text, {}), text).filter((node) => !isEmpty(node));
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    // What follows a colon quotes the file, which may hold a secret there.
    return { at: error.mark?.position ?? 0, message: error.reason.replace(/(?<=\w): .*/s, '') };
  }
}

const isEmpty = (node: YamlNode) => node.kind === 'scalar' && node.text === '' && node.tag === undefined;

function treeOf(events: readonly Event[], text: string): YamlNode[] {
  const documents: YamlNode[] = [];
  const open: YamlNode[][] = [];
  const slice = (start: number, end: number) => (start < 0 ? undefined : text.slice(start, end));
  let at = 0;
  for (const event of events) {
    const siblings = open.at(-1);
    if (event.type === EVENT_ID.DOCUMENT) open.push(documents);
    else if (event.type === EVENT_ID.POP) open.pop();
    else if (event.type === EVENT_ID.ALIAS) {
      at = event.anchorStart - 1;
      siblings?.push({ kind: 'alias', at, name: text.slice(event.anchorStart, event.anchorEnd) });
    } else {
      const anchor = slice(event.anchorStart, event.anchorEnd);
      const tag = slice(event.tagStart, event.tagEnd);
      if (event.type === EVENT_ID.SCALAR) {
        const { style, valueStart } = event;
        const quoted = style === SCALAR_STYLE.SINGLE_QUOTED || style === SCALAR_STYLE.DOUBLE_QUOTED;
        // A value that is left out has no place of its own.
        if (valueStart >= 0) at = quoted ? valueStart - 1 : valueStart;
        const plain = style === SCALAR_STYLE.PLAIN;
        siblings?.push({ kind: 'scalar', at, anchor, tag, text: getScalarValue(text, event), plain });
      } else {
        const items: YamlNode[] = [];
        at = event.start;
        siblings?.push({ kind: event.type === EVENT_ID.MAPPING ? 'map' : 'list', at, anchor, tag, items });
        open.push(items);
      }
    }
  }
  return documents;
}
