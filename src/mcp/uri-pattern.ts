import type { RE2JS } from 're2js';
import { lazyModule } from '../core/lazy-module.ts';
import { foldCase, foldKey } from '../core/text/fold.ts';
import { decode, looseForms, withoutQuery } from './uri.ts';

export type Variables = Record<string, string>;

interface Slot {
  readonly name: string | undefined;
  /** Whether the slot's value may hold slashes. */
  readonly wide: boolean;
}

const re2 = lazyModule<typeof import('re2js')>('re2js');

const SLOT = /\{(\+?)([\w.-]+)\}|\*/g;
const QUERY = /\{\?([\w.,-]+)\}$/;

/** Stands for a slot while a pattern is normalised as a URI is. Letters and digits come through unchanged. */
const standIn = (index: number) => `0slot${index}x`;
const STAND_IN = /0slot(\d+)x/;

/** A resource entry's key: `{x}` is one segment, `{+x}` the rest, `*` any text, and a last `{?x,y}` a query. */
export class UriPattern {
  /** The pattern with something in each slot. */
  readonly #sample: string;
  readonly #slots: Slot[] = [];
  readonly #queryNames: readonly string[];
  readonly #exact: Matcher;
  readonly #loose: readonly Matcher[];
  /** A URI could fill the slots in more than one way, so their values cannot be relied on. */
  readonly ambiguous: boolean;

  constructor(source: string) {
    this.#queryNames = QUERY.exec(source)?.[1]?.split(',') ?? [];
    this.#sample = source.replace(QUERY, '').replaceAll(SLOT, (slot, plus: string, name?: string) => {
      return standIn(this.#slots.push({ name, wide: slot === '*' || plus === '+' }) - 1);
    });
    this.ambiguous =
      this.#slots.filter((slot) => slot.wide).length > 1 ||
      this.#sample.split('/').some((segment) => segment.split(STAND_IN).length > 3);
    this.#exact = new Matcher(this.#sample, this.#slots, this.ambiguous, false);
    this.#loose = (looseForms(this.#sample) ?? []).map(
      (form) => new Matcher(foldCase(form), this.#slots, this.ambiguous, true),
    );
  }

  /** Why the source cannot serve as a pattern, if it cannot. */
  get fault(): string | undefined {
    if (/[{}]/.test(this.#sample)) return 'only {x}, {+x}, * and a last {?x,y} may stand in a URI pattern';
    return this.#loose.length === 0
      ? 'no request may name this URI, because it has no safe reading'
      : undefined;
  }

  /** The plain text with which every URI that matches starts. */
  get start(): string {
    return this.#exact.start;
  }

  get looseStarts(): string[] {
    return this.#loose.map((matcher) => matcher.start);
  }

  get variableNames(): string[] {
    return [...this.#slots.flatMap((slot) => slot.name ?? []), ...this.#queryNames];
  }

  matches(uri: string): boolean {
    return this.#exact.test(this.#withoutOwnQuery(uri));
  }

  /** Whether the pattern fits one of a URI's loose forms, which must be case folded. */
  matchesLoosely(form: string): boolean {
    return this.#loose.some((matcher) => matcher.test(form));
  }

  /** The values of the variables under each reading of the URI. A condition must hold for all of them. */
  readings(uri: string, forms: readonly string[]): Variables[] {
    const written = this.#exact.variables(this.#withoutOwnQuery(uri)) ?? {};
    for (const [name, value] of Object.entries(written)) written[name] = decode(value) ?? value;
    const parameters = Object.fromEntries(
      this.#queryOf(uri).filter(([name]) => this.#queryNames.includes(name)),
    );
    const loose = forms
      .flatMap((form) =>
        this.#loose.map((matcher) => matcher.variables(form) ?? matcher.variables(foldCase(form))),
      )
      .filter((variables) => variables !== undefined);
    return [...(this.matches(uri) ? [written] : []), ...loose].map((each) => ({
      ...parameters,
      ...written,
      ...each,
    }));
  }

  /** Whether a query variable is repeated or respelt. Servers differ on which value they take, and on case. */
  hasAmbiguousQuery(uri: string): boolean {
    if (this.#queryNames.length === 0) return false;
    const given = this.#queryOf(uri).map(([name]) => name);
    const folded = new Set(this.#queryNames.map(foldKey));
    const respelt = (name: string) => !this.#queryNames.includes(name) && folded.has(foldKey(name));
    const repeated = (name: string) => given.indexOf(name) !== given.lastIndexOf(name);
    return this.#queryNames.some(repeated) || new Set(given).values().some(respelt);
  }

  #queryOf(uri: string): [name: string, value: string][] {
    if (this.#queryNames.length === 0) return [];
    return [...new URLSearchParams(/^[^?#]*\?([^#]*)/.exec(uri)?.[1])];
  }

  #withoutOwnQuery(uri: string): string {
    return this.#queryNames.length > 0 ? withoutQuery(uri) : uri;
  }
}

/**
 * The entry key for a server's RFC 6570 template. It admits the instances that have every path variable, and no
 * fragment, path parameter or `&` part that a query expression does not open. Servers take `{x*}` for a whole path.
 */
export function patternOfTemplate(written: string): string {
  const template = written.replace(/\{\?[^{}]*\}(\{&[^{}]*\})+$/, (query) => query.replaceAll('}{&', ','));
  return template.replaceAll(/\{([+#./;?&]?)([^{}]*)\}/g, (_, operator: string, list: string, at: number) => {
    const names = list.split(',').map((name) => name.trim().replace(/\*$|:\d+$/, ''));
    if (operator === '?' && !template.includes('{', at + 1)) return `{?${names.join(',')}}`;
    if (/[#;?&]/.test(operator)) return '';
    const wide = operator === '+' || list.includes('*');
    const slots = names.map((name) => `{${wide ? '+' : ''}${name}}`);
    return /[./]/.test(operator) ? operator + slots.join(operator) : slots.join(',');
  });
}

/** A URI that stands for every instance of a template: only a slot of an entry matches its variable parts. */
export function sampleOfTemplate(template: string): string {
  const pattern = patternOfTemplate(template).replace(QUERY, '');
  return pattern.replaceAll(SLOT, (_, plus?: string) => (plus ? `${standIn(0)}/${standIn(0)}` : standIn(0)));
}

/** One spelling of a pattern. It is compiled when a URI first starts as it does. */
class Matcher {
  /** Literal text and slot numbers, in turn. */
  readonly #parts: string[];
  #regex: RegExp | RE2JS | undefined;
  readonly #slots: readonly Slot[];
  readonly #ambiguous: boolean;
  readonly #ignoreCase: boolean;

  constructor(sample: string, slots: readonly Slot[], ambiguous: boolean, ignoreCase: boolean) {
    this.#slots = slots;
    this.#ambiguous = ambiguous;
    this.#ignoreCase = ignoreCase;
    this.#parts = sample.split(STAND_IN);
  }

  get start(): string {
    return this.#parts[0] ?? '';
  }

  test(uri: string): boolean {
    if (!uri.startsWith(this.start)) return false;
    const regex = this.#compiled();
    return regex instanceof RegExp ? regex.test(uri) : regex.matches(uri);
  }

  variables(uri: string): Variables | undefined {
    const regex = this.#compiled();
    const values = regex instanceof RegExp ? regex.exec(uri) : undefined;
    if (!values) return undefined;
    const names = this.#parts
      .filter((_, at) => at % 2 === 1)
      .map((index) => this.#slots[Number(index)]?.name);
    return Object.fromEntries(names.flatMap((name, at) => (name ? [[name, values[at + 1] ?? '']] : [])));
  }

  #compiled(): RegExp | RE2JS {
    if (this.#regex) return this.#regex;
    const { RE2JS } = re2();
    const pieces = this.#parts.map((part, at) => {
      if (at % 2 === 0) return RE2JS.quote(part);
      const slot = this.#slots[Number(part)];
      return slot?.wide ? `(.${slot.name ? '+' : '*'})` : '([^/]+)';
    });
    const source = `^${pieces.join('')}$`;
    // Backtracking takes linear time only where the slots can be filled in one way.
    this.#regex = this.#ambiguous
      ? RE2JS.compile(source, RE2JS.DOTALL)
      : new RegExp(source, this.#ignoreCase ? 'is' : 's');
    return this.#regex;
  }
}
