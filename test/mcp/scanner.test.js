import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { canonicalJson, prepareCanonicalJson } from '../../src/core/canonical-json.ts';
import { JsonEdits } from '../../src/mcp/json/edit.ts';
import { readLargeJson } from '../../src/mcp/json/read-large.ts';
import { readJson } from '../../src/mcp/json/read.ts';
import { scanJson } from '../../src/mcp/json/scan.ts';
import { members, SCALAR, select } from '../../src/mcp/json/select.ts';
import { holds } from '../support/properties.js';

const join = (parts) => parts.join('');
/** Runs that are long enough to cross the scanner's steps and its search for the next quote. */
const run = fc
  .tuple(
    fc.constantFrom('a', 'é', '\\\\', '\\"', '\\n', '],{:'),
    fc.constantFrom(1, 1, 2, 11, 12, 13, 24, 25, 9000),
  )
  .map(([piece, times]) => piece.repeat(times));
const string = fc.array(run, { maxLength: 4 }).map((runs) => `"${join(runs)}"`);
const key = fc.oneof({ weight: 8, arbitrary: string }, fc.constantFrom('"__proto__"', '"7"', '"\\u0061"'));
const many = fc.constantFrom(
  `[${Array(9000).fill('{}')}]`,
  `{${Array.from({ length: 2500 }, (_, at) => `"${(at * 7919) % 2503}k":1`)}}`,
);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      { weight: 4, arbitrary: string },
      fc.constantFrom('0', ' null ', '-1.5e3', '12345678901234567890'),
      many,
    ),
    fc.array(tie('json'), { maxLength: 4 }).map((items) => `[${items}]`),
    fc
      .array(fc.tuple(key, fc.constantFrom(':', ' : '), tie('json')), { maxLength: 4 })
      .map((all) => `{${all.map(join)}}`),
  ),
}));

function parses(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

test('the scanner takes exactly the structures that JSON.parse takes', () =>
  holds(
    [
      fc
        .array(fc.constantFrom('{', '}', '[', ']', ',', ':', '"a"', '"a":', ' 1 ', '"', '{}', '[]', '\n'), {
          maxLength: 7,
        })
        .map(join),
    ],
    (text) => {
      const scanned = runAtOnce(scanJson(Buffer.from(text), { enter: () => true, leave() {} }, 64));
      expect(scanned !== 'not JSON').toBe(parses(text.replaceAll('\n', ' ')));
    },
    20_000,
  ));

test('a text that is read in pieces gives what it gives when it is read at once', () =>
  holds(
    [json],
    (text) => {
      const [whole, pieces] = [readJson(text, 64), runAtOnce(readLargeJson(Buffer.from(text), 64))];
      if (typeof whole === 'string') return expect(pieces).toBeTypeOf('string');
      runAtOnce(prepareCanonicalJson(pieces.value));
      expect(canonicalJson(pieces.value) === canonicalJson(whole.value)).toBe(true);
    },
    150,
  ));

test('a member is found after any value, and is edited with no other byte changed', () =>
  holds(
    [json, json],
    (before, after) => {
      const text = (middle) => `{"a":${before},${middle}"z":${after}}`;
      const bytes = Buffer.from(text('"id":7,'));
      expect(runAtOnce(select(bytes, members({ id: SCALAR })))).toEqual({ value: { id: 7 } });
      const edits = new JsonEdits();
      edits.remove(['id']);
      expect(runAtOnce(edits.applyTo(bytes)).toString() === text('')).toBe(true);
    },
    100,
  ));

test('any items can be removed from a list, and members added beside those that are removed', () =>
  holds([fc.array(fc.boolean(), { maxLength: 5 }), fc.constantFrom(0, 2)], (keeps, indent) => {
    const entries = keeps.map((_, at) => [`k${at}`, at]);
    const edits = new JsonEdits();
    for (const [name, at] of entries.filter(([, at]) => !keeps[at])) {
      edits.remove(['list', at]);
      edits.remove(['map', name]);
    }
    edits.set(['map', 'new'], true);
    const text = JSON.stringify({ list: entries, map: Object.fromEntries(entries) }, null, indent);
    const kept = entries.filter(([, at]) => keeps[at]);
    expect(JSON.parse(runAtOnce(edits.applyTo(Buffer.from(text))))).toEqual({
      list: kept,
      map: { ...Object.fromEntries(kept), new: true },
    });
  }));
