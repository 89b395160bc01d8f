import { z } from 'zod';
import { ARGUMENT_MODES } from './audit-entry.ts';
import { DAY, HOUR, MINUTE, SECOND } from './clock.ts';

const TIME_UNITS = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const SIZE_UNITS = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 };
const QUANTITY = /^(\d+(?:\.\d+)?) *([A-Za-z]+)$/;

function quantity(units: Record<string, number>, error: string) {
  const factors = new Map(Object.entries(units));
  const read = (written: string) => {
    const [, amount, unit = ''] = QUANTITY.exec(written) ?? [];
    // A lone capital M is a month to some and a minute to others.
    if (unit === 'M') return NaN;
    return Math.round(Number(amount) * (factors.get(unit.toLowerCase()) ?? NaN));
  };
  return z
    .string({ error })
    .trim()
    .refine((written) => Number.isSafeInteger(read(written)), { error })
    .transform(read);
}

/** Read as milliseconds. */
export const duration = quantity(TIME_UNITS, 'expected a duration such as 500ms, 45s, 10m, 8h or 1d');

/** A duration that a timer can wait for. */
export const delay = duration.refine((ms) => ms > 0 && ms <= 24 * DAY, 'must be between 1ms and 24d');

/** Read as bytes. */
export const size = quantity(SIZE_UNITS, 'expected a size such as 512KiB or 4MiB');

/** The shortest exact spelling of a duration: `90s`, `1h`. */
export function formatDuration(ms: number): string {
  const [unit, factor] = Object.entries(TIME_UNITS).findLast(([, each]) => ms % each === 0) ?? ['ms', 1];
  return `${ms / factor}${unit}`;
}

const UNTIL = 'expected a date such as 2027-06-30, or a time with a zone such as 2027-06-30T17:00:00Z';

/** Read as the first millisecond that is too late. A date lasts through the end of that day, UTC. */
export const until = z
  .string(UNTIL)
  .trim()
  .toUpperCase()
  .refine(
    (written) =>
      [z.iso.date(), z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })].some(
        (form) => form.safeParse(written).success,
      ),
    UNTIL,
  )
  .transform((written) => Date.parse(written) + (written.includes('T') ? 0 : DAY));

export const text = z.string().trim().min(1, 'must not be empty');

/** Also takes digits in a string, which is what `${PORT}` gives. */
export function integer(min: number, max = Number.MAX_SAFE_INTEGER) {
  const error = `expected a whole number ${max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`}`;
  const digits = z.string().trim().regex(/^\d+$/, error).transform(Number);
  return z
    .union([z.number(), digits], error)
    .pipe(z.int({ error, abort: true }).min(min, error).max(max, error));
}

/** One item serves wherever a list does, unless a `separator` in it shows that several were meant. */
export function listOf<Item extends z.ZodType>(item: Item, minimum = 0, separator = /,\s/) {
  const many = z.array(item).min(minimum, 'must not be an empty list');
  const one = item.refine(
    (value) => typeof value !== 'string' || !separator.test(value),
    'this would be read as one value; write several as [a, b], or this one as ["a, b"]',
  );
  return z.union([many, one.transform((value) => [value])]);
}

export const httpUrl = text
  .refine((url) => /^https?:\/\/[^\s/]\S*$/i.test(url) && URL.canParse(url), {
    error: 'expected an http or https URL',
    abort: true,
  })
  .refine((url) => !new URL(url).username && !new URL(url).password, 'must not hold a user or password');

export function isLoopback(url: string): boolean {
  return /^(localhost|\[::1\]|127(\.\d+){3})$/.test(new URL(url).hostname);
}

/** For anything that decides who is who, or that receives a secret. */
export const trustedUrl = httpUrl.refine(
  (url) => /^https:/i.test(url) || isLoopback(url),
  'must be https, unless it is on loopback',
);

/** RFC 6749 section 3.3. It also keeps a scope safe inside a challenge's quotes. */
export const scope = text.regex(/^[!#-[\]-~]+$/, 'a scope holds no spaces, quotes or backslashes');

export const auditArguments = z.enum(ARGUMENT_MODES);

export const pem = text.includes('-----BEGIN ', 'expected PEM text; read a file with ${file:path}');

const CLAIM_VALUE = 'expected text, true, false or a short whole number; put anything else in quotes';
export const claimValue = z.union([text, z.int(CLAIM_VALUE), z.boolean()], CLAIM_VALUE);
