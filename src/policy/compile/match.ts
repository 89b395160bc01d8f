import { readingsOfClaim } from '../../core/claim-path.ts';
import type { Actor, Identity } from '../../core/principal.ts';
import type { MatchOptions } from '../options.ts';

/** Stands for a field whose value the token does not tell. A deny rule or a guard on such a field applies. */
const UNKNOWN = Symbol('unknown');

/** For each issuer, all those that know the same people, itself included. */
export type LinkedIssuers = ReadonlyMap<string, readonly string[]>;

/** A field's values in a token. `narrows` is true for deny rules and guards, and only guards read `roles`. */
type FieldReader = (
  identity: Identity,
  narrows: boolean,
  roles: readonly string[],
) => readonly unknown[] | typeof UNKNOWN;

interface Test {
  readonly field: string;
  readonly read: FieldReader;
  readonly wanted: ReadonlySet<unknown>;
}

/** Lowers only letters that come back as they were, so that the Kelvin sign never passes for a `k`. */
function lower(text: string | undefined): string | undefined {
  return text?.replaceAll(/\p{Lu}/gu, (letter) => {
    const lowered = letter.toLowerCase();
    return lowered.toUpperCase() === letter ? lowered : letter;
  });
}

const readAddress =
  (field: 'email' | 'domain'): FieldReader =>
  (identity, narrows) => [lower(identity[field] ?? (narrows ? identity.unverified[field] : undefined))];

function readClaim(name: string): FieldReader {
  const isLeftOut = (claim: string) => name === claim || name.startsWith(`${claim}.`);
  return ({ claims, overage }, narrows) => {
    if (narrows && overage.some(isLeftOut)) return UNKNOWN;
    const readings = readingsOfClaim(claims, name).map((value) => (Array.isArray(value) ? value : [value]));
    if (narrows || readings.length < 2) return readings.flat();
    // A grant needs a value that every reading has, so that no claim can stand in for the one that was meant.
    return [...readings.map((values) => new Set(values)).reduce((all, one) => all.intersection(one))];
  };
}

/** The tests of a match, the most selective first. */
function testsOf(
  { tokenId, sub, email, claim = {}, client, role, domain, issuer }: MatchOptions,
  narrows: boolean,
  linked?: LinkedIssuers,
): Test[] {
  const tests: Test[] = [];
  const add = (field: string, values: readonly unknown[] | undefined, read: FieldReader) => {
    if (values) tests.push({ field, read, wanted: new Set(narrows ? values.map(spelling) : values) });
  };
  add('tokenId', tokenId, (identity) => [identity.tokenId, ...(identity.earlierTokenIds ?? [])]);
  add('sub', sub, (identity) => [identity.sub]);
  add('email', email?.map(lower), readAddress('email'));
  for (const [name, values] of Object.entries(claim)) add(`claim ${name}`, values, readClaim(name));
  add('client', client, (identity) =>
    narrows && identity.client === undefined ? UNKNOWN : [identity.client],
  );
  add('role', role, (_identity, _narrows, roles) => roles);
  add('domain', domain?.map(lower), readAddress('domain'));
  add('issuer', issuer, (identity) => (narrows && linked?.get(identity.issuer)) || [identity.issuer]);
  return tests;
}

/** Whether a deny rule or a guard could match an actor whose claims are not known. */
export function mayMatch({ sub, email, client, domain }: MatchOptions, actor: Actor): boolean {
  const identity = { ...actor, scopes: [], claims: {}, unverified: {}, overage: [] };
  return testsOf({ sub, email, client, domain }, true).every(({ read, wanted }) => {
    const values = read(identity, true, []);
    return values === UNKNOWN || values.some((value) => value === undefined || wanted.has(value));
  });
}

/** To deny rules and guards, `42` and `"42"` are the same value. */
const spelling = (value: unknown) =>
  typeof value === 'number' || typeof value === 'boolean' ? `${value}` : value;

interface Indexed<Item> {
  readonly item: Item;
  readonly order: number;
  readonly tests: readonly Test[];
}

interface IndexedField<Item> {
  readonly read: FieldReader;
  readonly all: Indexed<Item>[];
  readonly byValue: Map<unknown, Indexed<Item>[]>;
}

/** Finds the rules or guards that match an identity without trying each of them. */
export class MatchIndex<Item extends { readonly match?: MatchOptions | undefined }> {
  readonly #everyone: Indexed<Item>[] = [];
  readonly #fields = new Map<string, IndexedField<Item>>();
  readonly #narrows: boolean;
  readonly #linked: LinkedIssuers | undefined;
  #size = 0;

  constructor(items: readonly Item[], narrows: boolean, linked?: LinkedIssuers) {
    this.#narrows = narrows;
    this.#linked = linked;
    for (const item of items) this.add(item);
  }

  add(item: Item): void {
    const indexed = {
      item,
      order: this.#size++,
      tests: testsOf(item.match ?? {}, this.#narrows, this.#linked),
    };
    const [first] = indexed.tests;
    if (!first) return void this.#everyone.push(indexed);
    const field = this.#fields.getOrInsert(first.field, { read: first.read, all: [], byValue: new Map() });
    field.all.push(indexed);
    for (const value of first.wanted) field.byValue.getOrInsert(value, []).push(indexed);
  }

  /** The items that match, in the order in which they were given. */
  matching(identity: Identity, roles: readonly string[] = []): Item[] {
    const found = new Set(this.#everyone);
    for (const { read, all, byValue } of this.#fields.values()) {
      const values = this.#values(read, identity, roles);
      for (const candidate of values === UNKNOWN
        ? all
        : values.flatMap((value) => byValue.get(value) ?? [])) {
        if (candidate.tests.every((test, at) => at === 0 || this.#holds(test, identity, roles)))
          found.add(candidate);
      }
    }
    return [...found].sort((a, b) => a.order - b.order).map(({ item }) => item);
  }

  #holds({ read, wanted }: Test, identity: Identity, roles: readonly string[]): boolean {
    const values = this.#values(read, identity, roles);
    return values === UNKNOWN || values.some((value) => wanted.has(value));
  }

  #values(read: FieldReader, identity: Identity, roles: readonly string[]): ReturnType<FieldReader> {
    const values = read(identity, this.#narrows, roles);
    return this.#narrows && values !== UNKNOWN ? values.map(spelling) : values;
  }
}
