import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson } from '../../src/core/canonical-json.ts';
import { untilSettled } from '../../src/core/async/turn.ts';
import { holds } from '../support/properties.js';

test('canonical text has sorted keys, whichever objects went before', () => {
  const plainly = (value) => {
    if (Array.isArray(value)) return `[${value.map(plainly)}]`;
    if (typeof value !== 'object' || value === null) return JSON.stringify(value);
    const keys = Object.keys(value).sort();
    return `{${keys.map((key) => `${JSON.stringify(key)}:${plainly(value[key])}`)}}`;
  };
  const key = fc.oneof(
    fc.constantFrom('a', 'b', 'a,b', '10', '9', '', '"', 'é', 'k'.repeat(600)),
    fc.string(),
  );
  const row = fc.dictionary(key, fc.jsonValue({ maxDepth: 1 }), { maxKeys: 4 });
  return holds([fc.array(row, { maxLength: 30 })], (rows) => expect(canonicalJson(rows)).toBe(plainly(rows)));
});

test('a list is waited for while it grows, but not for ever', async () => {
  const list = [];
  let length = 50;
  const grow = () => list.length < length && setImmediate(() => (list.push(0), grow()));
  grow();
  await untilSettled(list, Infinity);
  expect(list).toHaveLength(50);

  length = Infinity;
  grow();
  await untilSettled(list, 5);
  length = 0;
  expect(list.length).toBeGreaterThan(50);
});
