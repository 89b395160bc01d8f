import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { Keyring } from '../../src/core/keyring.ts';
import { Masker } from '../../src/scan/masker.ts';
import { holds } from '../support/properties.js';
import { spell, spelling, spellNested } from './spellings.js';

const keyring = new Keyring(['a secret of the gateway, for tests']);
const secrets = fc.oneof(
  fc.stringMatching(/^[a-z0-9/+=_-]{16,40}$/),
  fc
    .string({
      unit: fc.constantFrom('a', 'b', '"', '\\', '/', 'é', '😀', '\n'),
      minLength: 16,
      maxLength: 24,
    })
    .map((text) => `<${text}>`),
);
/** A backslash just before a credential could be read as part of its spelling. */
const around = fc
  .string({ unit: fc.constantFrom('X', ' ', '"', '\\', '€', '\n'), maxLength: 30 })
  .map((text) => text.replace(/\\$/, 'X'));
const mask = (masker, text) => runAtOnce(masker.maskJson(Buffer.from(text))).toString();

test('a credential is masked in any spelling and at any offset, and no other byte changes', () =>
  holds(
    [secrets, around, around, spelling, fc.boolean()],
    (secret, before, after, ways, inKey) => {
      const masker = new Masker(keyring);
      masker.addConfigured(secret);
      const place = (middle) => {
        const string = `"${spell(before, ways)}${middle}${spell(after, ways)}"`;
        return inKey ? `{${string} :1.0}` : `[1e3, ${string}]`;
      };
      expect(mask(masker, place(spell(secret, ways)))).toBe(place(masker.markerOf('credential')));
    },
    500,
  ));

test('a credential is masked in JSON that is inside a string, which stays JSON', () =>
  holds(
    [secrets, fc.array(spelling, { minLength: 2, maxLength: 4 })],
    (secret, levels) => {
      const masker = new Masker(keyring);
      masker.addToken(secret);
      const outer = JSON.parse(mask(masker, `"${spellNested(secret, levels)}"`));
      expect(levels.slice(1).reduce((text) => JSON.parse(text).v, outer)).toBe(masker.markerOf('credential'));
    },
    100,
  ));

test('a credential of digits is masked where it stands as a number, and one among thousands is found', () => {
  const masker = new Masker(keyring);
  for (let at = 0; at < 5000; at++) masker.addToken(`eyJhbGciOiJSUzI1NiJ9.${at}.signature-${at * 7919}`);
  masker.addConfigured('12345678901234567890');
  const marker = masker.markerOf('credential');
  const text = `[12345678901234567890,"eyJhbGciOiJSUzI1NiJ9.2.signature-15838","eyJhbGciOiJSUzI1NiJ9.2.signature-1"]`;
  expect(JSON.parse(mask(masker, text))).toEqual([marker, marker, 'eyJhbGciOiJSUzI1NiJ9.2.signature-1']);
});
