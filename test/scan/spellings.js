import * as fc from 'fast-check';

/** For each character in turn, which of its JSON spellings is taken. */
export const spelling = fc.array(fc.constantFrom('plain', 'plain', 'lower', 'upper'), {
  minLength: 1,
  maxLength: 7,
});

/** `text` as the inside of a JSON string. */
export function spell(text, ways) {
  return Array.from({ length: text.length }, (_, at) => {
    const way = ways[at % ways.length];
    const hex = text.charCodeAt(at).toString(16).padStart(4, '0');
    if (way === 'plain' && text[at].isWellFormed()) return JSON.stringify(text[at]).slice(1, -1);
    if (text[at] === '/' && way === 'lower') return '\\/';
    return `\\u${way === 'upper' ? hex.toUpperCase() : hex}`;
  }).join('');
}

/** `text` in a string, which may be JSON inside a string, and that again. */
export const spellNested = (text, levels) =>
  levels.reduce((inner, ways, at) => spell(at === 0 ? inner : `{"v":"${inner}"}`, ways), text);

/** A text and all that it reads as once its escapes are undone, level by level. */
export function readings(text) {
  const next = text.replaceAll(/\\(?:u[\da-f]{4}|["\\/bfnrt])/gi, (escape) => JSON.parse(`"${escape}"`));
  return next === text ? [text] : [text, ...readings(next)];
}
