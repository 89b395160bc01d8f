import * as fc from 'fast-check';
import { expect, it } from 'vitest';

const put = (key, value, expiresAt) => ({ op: 'put', key, value, expiresAt });
const keysOf = async (store, range) => (await store.list({ limit: 100, ...range })).map(({ key }) => key);

/** What every store must do. */
export function storeContract(newPlace) {
  it('keeps any JSON text exactly, across a restart', async () => {
    const place = newPlace();
    const value = JSON.stringify(['é😀\0\ud800"\\/:', 'x'.repeat(2 ** 20)]);
    const first = await place.open();
    void first.transact([put('a', value)]);
    await first.close();
    await expect(first.get('a')).rejects.toThrow('closed');
    const second = await place.open();
    expect(await second.get('a')).toBe(value);
    expect(await second.list({ prefix: 'a', limit: 1 })).toEqual([{ key: 'a', value }]);
  });

  it('applies nothing of a transaction whose condition fails, and names the condition', async () => {
    const store = await newPlace().open();
    const steps = [put('a', '1'), { op: 'add', key: 'b', by: 1 }, { op: 'add', key: 'c', by: 1, max: 0 }];
    expect(await store.transact(steps)).toBe(steps[2]);
    expect(await store.count('')).toBe(0);
  });

  it('counts exactly to the limit over many batches', async () => {
    const store = await newPlace().open();
    const spends = Array.from({ length: 2500 }, () =>
      store.transact([{ op: 'add', key: 'n', by: 1, max: 1500 }]),
    );
    expect((await Promise.all(spends)).filter((failed) => !failed)).toHaveLength(1500);
    expect(await store.get('n')).toBe('1500');
  });

  it('hides expired records at once, and frees them when pruned', async () => {
    const place = newPlace();
    const store = await place.open();
    await store.transact(['a', 'b', 'c', 'd'].map((key) => put(key, '1', place.now + 10)));
    await store.transact([put('d', '2')]);
    place.now += 10;
    expect(await keysOf(store, { prefix: '', limit: 1 })).toEqual(['d']);
    expect([await store.prune(2), await store.prune(2), await store.count('')]).toEqual([2, 1, 1]);
  });

  it('behaves as a sorted map for any batches of operations', async () => {
    const place = newPlace();
    const store = await place.open();
    const batches = fc.array(fc.array(operation, { maxLength: 12 }), { maxLength: 6 });
    const property = fc.asyncProperty(batches, async (all) => {
      await store.transact([{ op: 'trim', prefix: '', keep: 0 }]);
      const model = new Model(place);
      for (const batch of all) {
        const calls = batch.map(([method, argument]) => [method, dated(argument, place.now)]);
        const expected = calls.map(([method, argument]) => model[method](argument));
        expect(await Promise.all(calls.map(([method, argument]) => store[method](argument)))).toEqual(
          expected,
        );
        place.now += 1;
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 150 });
  });
}

const key = fc.constantFrom('a/1', 'a/2', 'a/2x', 'a/~', 'a0', 'b/1');
const value = fc.constantFrom('1', '2');
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const life = maybe(fc.integer({ min: 1, max: 3 }));
const op = (name, fields) => fc.record({ op: fc.constant(name), ...fields });
const step = fc.oneof(
  op('put', { key, value, life }),
  op('add', { key, by: fc.integer({ min: -1, max: 2 }), max: maybe(fc.nat(4)), life }),
  op('expect', { key, value: maybe(value) }),
  op('delete', { key }),
  op('trim', { prefix: fc.constant('a/'), keep: fc.nat(3) }),
);
const range = fc.record({
  prefix: fc.constant('a/'),
  after: maybe(fc.constantFrom('a/1', 'a/2', 'a/3')),
  descending: fc.boolean(),
  limit: fc.integer({ min: 1, max: 4 }),
});
const operation = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(fc.constant('transact'), fc.array(step, { maxLength: 3 })) },
  fc.tuple(fc.constant('get'), key),
  fc.tuple(fc.constant('list'), range),
  fc.tuple(fc.constant('count'), fc.constant('a/')),
  fc.constant(['prune', 100]),
);

function dated(argument, now) {
  if (!Array.isArray(argument)) return argument;
  return argument.map(({ life: left, ...rest }) => ({ ...rest, expiresAt: left && now + left }));
}

class Model {
  records = new Map();
  constructor(place) {
    this.place = place;
  }
  under = (prefix) => [...this.records.keys()].filter((each) => each.startsWith(prefix)).sort();
  count = (prefix) => this.under(prefix).length;
  get(name) {
    const record = this.records.get(name);
    return record?.expiresAt <= this.place.now ? undefined : record?.value;
  }
  prune() {
    return this.under('').filter((name) => !this.get(name) && this.records.delete(name)).length;
  }
  list({ prefix, after, descending, limit }) {
    const names = this.under(prefix).filter((name) => !after || (descending ? name < after : name > after));
    const entries = (descending ? names.reverse() : names).map((name) => ({
      key: name,
      value: this.get(name),
    }));
    return entries.filter((entry) => entry.value).slice(0, limit);
  }
  transact(steps) {
    const sum = (each) => Number(this.get(each.key) ?? 0) + each.by;
    const failed = steps.find((each) =>
      each.op === 'expect' ? this.get(each.key) !== each.value : each.op === 'add' && sum(each) > each.max,
    );
    for (const each of failed ? [] : steps) {
      if (each.op === 'put') this.records.set(each.key, each);
      else if (each.op === 'delete' || (each.op === 'add' && sum(each) <= 0)) this.records.delete(each.key);
      else if (each.op === 'add') {
        const { expiresAt } = this.get(each.key) ? this.records.get(each.key) : each;
        this.records.set(each.key, { value: String(sum(each)), expiresAt });
      } else if (each.op === 'trim') {
        for (const name of this.under(each.prefix).reverse().slice(each.keep)) this.records.delete(name);
      }
    }
    return failed;
  }
}
