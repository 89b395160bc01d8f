import type { ComponentChildren } from 'preact';
import type { Actor } from '../../admin/types.ts';
import { useNow } from '../live.ts';
import { dateAndTime, nameOf, span } from '../words.ts';

/** Characters that draw nothing, look like a plain space, or change the direction of the text around them. */
const BLANK = String.raw`(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
/** Such a character where it is part of an emoji: one selector after a picture or in a keycap, or a joiner between two. */
const IN_EMOJI = String.raw`(?<=\p{ExtPict})\uFE0F|(?<=[#*\d])\uFE0F\u20E3|(?<=\p{ExtPict}[\uFE0F\p{EMod}]?)\u200D\p{ExtPict}`;
const UNSEEN = new RegExp(`((?:(?=${BLANK})(?!${IN_EMOJI})[^]){1,200})`, 'u');
/** The blocks that Unicode sets aside for scripts that run from right to left. */
const RIGHT_TO_LEFT = /[\u0590-\u08FF\uFB1D-\uFDFF\uFE70-\uFEFC\u{10800}-\u{10FFF}\u{1E800}-\u{1EFFF}]/u;
/** CSS does not apply to a tooltip, so this character fixes the direction of its text. */
const LEFT_TO_RIGHT_OVERRIDE = '\u202D';

/** Escapes characters as JSON would. In arguments a real backslash is doubled, so the two cannot be confused. */
const escaped = (unseen: string) =>
  unseen.replaceAll(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`);

export const hasUnseen = (text: string) => UNSEEN.test(text);
export const hasRightToLeft = (text: string) => RIGHT_TO_LEFT.test(text);

export const revealPlainly = (text: string) =>
  text
    .split(UNSEEN)
    .map((part, index) => (index % 2 === 0 ? part : escaped(part)))
    .join('');

export function reveal(text: string): ComponentChildren {
  return text.split(UNSEEN).map((part, index) =>
    index % 2 === 0 ? (
      part
    ) : (
      <mark key={index} title="An invisible or direction-changing character">
        {escaped(part)}
      </mark>
    ),
  );
}

/** Safely renders text that a caller, an issuer or an upstream chose. */
export function Text({ children }: { children: string | undefined }) {
  return <bdi dir="ltr">{reveal(children ?? '')}</bdi>;
}

export function Code({ children }: { children: string | undefined }) {
  return (
    <code>
      <Text>{children}</Text>
    </code>
  );
}

export function Person({ who }: { who: Partial<Actor> }) {
  return (
    <span
      title={
        who.sub &&
        LEFT_TO_RIGHT_OVERRIDE +
          revealPlainly(`${who.email ? `${who.email}: ` : ''}${who.sub} at ${who.issuer}`)
      }
    >
      <Text>{nameOf(who)}</Text>
    </span>
  );
}

export function Relative({ at }: { at: number }) {
  const past = useNow() - at;
  const words = Math.abs(past) < 5000 ? 'just now' : past > 0 ? `${span(past)} ago` : `in ${span(-past)}`;
  return <time title={dateAndTime(at)}>{words}</time>;
}

/** Gives text that its box cuts short a tooltip with all of it. */
export function titleIfCut({ target }: Event): void {
  const box = target instanceof Element ? target.closest<HTMLElement>('td, th, .clip') : null;
  if (box && box.scrollWidth > box.clientWidth) box.title = LEFT_TO_RIGHT_OVERRIDE + box.textContent;
}

export type Tone = 'good' | 'bad' | 'warn' | 'plain';

export function Badge({ tone = 'plain', children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}
