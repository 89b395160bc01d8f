import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { layOut } from '../../src/console/parts/arguments.tsx';
import { canonicalJson } from '../../src/core/canonical-json.ts';

const textOf = (node) =>
  typeof node === 'string'
    ? node
    : Array.isArray(node)
      ? node.map(textOf).join('')
      : textOf(node.props.children);

const tricky = fc.constantFrom(
  '"',
  '\\',
  '\\u202E',
  '\u202E',
  '\u200B',
  '\u00A0',
  '\u{E0041}',
  '\uD800',
  '{',
  ']',
  ',',
  ':',
  '\n',
);
const text = fc.string({ unit: fc.oneof(tricky, fc.string({ unit: 'binary', maxLength: 1 })) });
const args = fc.dictionary(text, fc.oneof(text, fc.array(text), fc.jsonValue({ maxDepth: 3 })));

test.each([
  ['laid out', ''],
  ['too long to lay out', 'x'.repeat(55_950)],
])('arguments that are %s read back as they were, with nothing invisible', async (_, padding) => {
  const property = fc.property(args, (value) => {
    const sent = canonicalJson({ a: padding, b: value });
    const shown = textOf(layOut(sent, true));
    expect(canonicalJson(JSON.parse(shown))).toBe(sent);
    expect(shown).not.toMatch(/[\p{Cf}\p{Cs}\p{Zl}\p{Zp}\u00A0]/u);
  });
  await fc.assert(property, { seed: 4, numRuns: 150 });
});
