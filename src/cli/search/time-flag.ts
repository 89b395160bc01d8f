import { InvalidArgumentError } from 'commander';
import { z } from 'zod';
import { DAY } from '../../core/clock.ts';
import { duration } from '../../core/options.ts';

const [DATE, TIME] = [z.iso.date(), z.iso.datetime({ offset: true })];

/** Parses a date in UTC, a time with a zone, or a duration before now. A date stands for its `edge`. */
export const timeFlag = (edge: 'start' | 'end') => (written: string) => {
  const text = written
    .trim()
    .toUpperCase()
    .replace(' ', 'T')
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, '$1:00');
  if (DATE.safeParse(text).success) return Date.parse(text) + (edge === 'end' ? DAY - 1 : 0);
  if (TIME.safeParse(text).success) return Date.parse(text);
  const ago = duration.safeParse(written.trim()).data;
  if (ago !== undefined) return Date.now() - ago;
  throw new InvalidArgumentError(
    'Expected a date (2027-01-05), a time with a zone (2027-01-05T14:30+01:00) or a time ago (24h).',
  );
};
