import { expect, test } from 'vitest';
import { FORMATS } from '../../src/cli/search/formats.ts';

test.each(['=1+1', ' @a', 'a;=1+1;', 'a; -1', 'a;"+1'])(
  'no cell begins a formula with the name %j, whether lines are split at commas or at semicolons',
  (capability) => {
    const line = FORMATS.csv.line({ time: 0, record: { capability }, outcome: 'denied' });
    expect(line.replaceAll("'", '')).toContain(capability.replaceAll('"', '""'));
    expect(line.split(/[,;]/).filter((cell) => /^[\s"]*[=+\-@]/.test(cell))).toEqual([]);
  },
);
