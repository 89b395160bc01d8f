import type { Actor } from '../admin/types.ts';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

const numbers = new Intl.NumberFormat();
const times = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const minutes = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const dates = new Intl.DateTimeFormat(undefined, {
  dateStyle: 'medium',
  timeStyle: 'medium',
  hourCycle: 'h23',
});

const days = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export const count = (value: number) => numbers.format(value);
export const timeOfDay = (at: number) => times.format(at);
export const dayAndTime = (at: number) => `${days.format(at)}, ${times.format(at)}`;
export const minuteOfDay = (at: number) => minutes.format(at);
export const dateAndTime = (at: number) => dates.format(at);
export const nameOf = ({ email, sub }: Partial<Actor>) => email ?? sub ?? 'Unknown caller';

/** The API's messages begin in lower case, since they follow a reason. A name keeps its spelling. */
export const sentence = (message: string) =>
  message.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

export const plural = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** A duration in the largest unit that fits and, from an hour up, the next one. */
export function span(ms: number): string {
  const at = UNITS.findIndex(([, each]) => ms >= each);
  const [[unit, size] = ['s', 1000], next] = at < 0 ? [] : UNITS.slice(at);
  const rest = next && ms >= 3_600_000 ? Math.floor((ms % size) / next[1]) : 0;
  return `${Math.max(0, Math.floor(ms / size))} ${unit}${rest ? ` ${rest} ${next?.[0]}` : ''}`;
}

/** Who may decide a call. One person must be on every list. */
export const approversOf = (lists: readonly (readonly string[])[]) =>
  lists
    .map((list) => list.map((each) => (each === 'self' ? 'the caller' : `a holder of ${each}`)).join(' or '))
    .join(', who is also ');

/** A budget's window, exactly. */
export function period(per: 'session' | number): string {
  if (per === 'session') return per;
  const [unit, size] = UNITS.find(([, each]) => per % each === 0) ?? ['ms', 1];
  return `${per / size} ${unit}`;
}

export function countdown(ms: number): string {
  if (ms >= 3_600_000) return span(ms);
  const seconds = Math.max(0, Math.floor(ms / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
}

export const commaList = (typed: string) =>
  typed
    .split(',')
    .map((each) => each.trim())
    .filter(Boolean);

/** Why typed text is not one JSON object, if it is not. */
export function jsonFault(typed: string): string | undefined {
  try {
    JSON.parse(typed);
    return typed.trim().startsWith('{') ? undefined : 'expected an object in braces';
  } catch (error) {
    return (error as SyntaxError).message;
  }
}
