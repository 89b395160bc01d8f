import { createHash } from 'node:crypto';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { findInJson } from '../../src/scan/find.ts';
import { CARDS } from '../../src/scan/finders/cards.ts';
import { patternFinder } from '../../src/scan/finders/pattern.ts';
import { SECRETS } from '../../src/scan/finders/secrets.ts';
import { TOKEN_FORMATS } from '../../src/scan/finders/token-formats.ts';
import { redact } from '../../src/scan/redact.ts';
import { holds } from '../support/properties.js';
import { CARD, CARD_SAMPLES, PRIVATE_KEY, SECRET_SAMPLES, TOKEN } from './samples.js';
import { spell, spelling, spellNested } from './spellings.js';

function redactedJson(json, finders = [SECRETS, CARDS]) {
  const bytes = Buffer.from(json);
  const found = runAtOnce(findInJson(bytes, finders, { limit: Infinity }));
  return runAtOnce(redact(bytes, found, () => '§')).toString();
}
const redacted = (value, finders) => JSON.parse(redactedJson(JSON.stringify(value), finders));
const sample = fc.constantFrom(...SECRET_SAMPLES, ...CARD_SAMPLES, 'EMP-123456');
const EMPLOYEE = patternFinder('employee', String.raw`\bEMP-\d{6}\b`);
const edge = fc.constantFrom(' ', '\n', '"', '€', '\t', ',', '😀');
const offset = fc.oneof(
  fc.nat(40),
  fc.tuple(fc.constantFrom(3072, 4096, 12_288, 16_384, 65_536), fc.nat(50)).map(([at, back]) => at - back),
);

test('a finding is redacted in any spelling and at any offset, and no other byte changes', () =>
  holds(
    [sample, offset, edge, edge, spelling, fc.boolean()],
    (secret, at, before, after, ways, inKey) => {
      const place = (middle) => {
        const string = `"${'.'.repeat(at)}${spell(before, ways)}${middle}${spell(after, ways)}"`;
        return inKey ? `{${string} :1.0}` : `[1e3, ${string}]`;
      };
      const finder = secret.startsWith('EMP') ? [EMPLOYEE] : undefined;
      expect(redactedJson(place(spell(secret, ways)), finder) === place('§')).toBe(true);
    },
    400,
  ));

test('a finding in JSON that is inside a string is redacted, and that stays JSON', () =>
  holds(
    [sample, fc.array(spelling, { minLength: 2, maxLength: 3 })],
    (secret, levels) => {
      const outer = JSON.parse(redactedJson(`"${spellNested(secret, levels)}"`, [SECRETS, CARDS, EMPLOYEE]));
      expect(levels.slice(1).reduce((text) => JSON.parse(text).v, outer)).toBe('§');
    },
    100,
  ));

test('every prefix is long enough to be indexed', () => {
  expect(TOKEN_FORMATS.flatMap(({ prefixes }) => prefixes).filter(({ length }) => length < 3)).toEqual([]);
});

test.each([
  ['source code', `if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) return task_live_connections;`],
  ['UUIDs', '42424242-4242-4242-4242-424242424242 550e8400-e29b-41d4-a716-446655440000'],
  ['commit hashes', `${CARD}abcdefabcdefabcdefabcdef e3f465a${CARD}e3f465ae3f465ae3f`],
  ['order numbers', `112-4242424-2424242 ORD${CARD} 4242424242424241 1000000000000008`],
  ['timestamps and fractions', `1767637642123 1767637642123456 20270105182722 0.${CARD}`],
  [
    'a base64 image',
    `${createHash('shake256', { outputLength: 300_000 }).digest('base64')}/${SECRET_SAMPLES[2]}+AAA`,
  ],
])('%s are left untouched', (_, text) => expect(redacted(text) === text).toBe(true));

test.each(['// secretlint-disable', '# gitleaks:allow', '# pragma: allowlist secret'])(
  'text that says "%s" is still scanned',
  (comment) => expect(redacted(`${comment}\n${TOKEN} ${comment}`)).toBe(`${comment}\n§ ${comment}`),
);

test('a token is found after a URL escape or a terminal colour', () => {
  const key = SECRET_SAMPLES[3];
  expect(redacted(`key%3D${key} \u001B[31m${key}`)).toBe('key%3D§ \u001B[31m§');
});

test('a private key is redacted with numbered lines, and when it is cut off', () => {
  const lines = PRIVATE_KEY.split('\n');
  expect(redacted(lines.map((line, at) => `${at}\t${line}`).join('\n'))).toBe('0\t§');
  expect(redacted(`${lines.slice(0, 3).join('\n')}\n(2 more lines)`)).toBe('§\n(2 more lines)');
});

test('a card that stands as a number becomes a string', () => {
  expect(redactedJson(`[${CARD},1.0]`)).toBe('["§",1.0]');
});

test("a detector's match stays within one string, however long it is", () => {
  const finders = [patternFinder('password', String.raw`password=\S+`), patternFinder('pin', '^[0-9]{4}$')];
  const value = [
    'password=a',
    '1234',
    'x 1234',
    `password=${'b'.repeat(3500)} c`,
    `a password=${'b'.repeat(9000)}`,
  ];
  expect(redacted(value, finders)).toEqual(['§', '§', 'x 1234', '§ c', 'a §']);
});

test('a detector that may end at $ finds a block of any length, at any offset', () => {
  const finders = [patternFinder('block', '(?s)BEGIN.*?(END|$)')];
  for (const before of ['', ' '.repeat(3000), ' '.repeat(4094)]) {
    expect(redacted(`${before}BEGIN${'b'.repeat(3000)}END c`, finders)).toBe(`${before}§ c`);
    expect(redacted(`${before}BEGIN${'b'.repeat(9000)}END c`, finders)).toBe(`${before}§`);
  }
});

test('a pattern that backtracks or matches nothing is refused', () => {
  expect(patternFinder('a', String.raw`(a)\1`)).toMatch(/RE2/);
  expect(patternFinder('a', 'a*')).toMatch(/empty/);
});
