import { once } from 'node:events';
import { tmpdir } from 'node:os';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { startChild } from '../../src/upstream/transports/stdio/process/child.ts';
import { asLine, LineReader } from '../../src/upstream/transports/stdio/process/lines.ts';
import { holds } from '../support/properties.js';
import { isRunning } from './processes.js';

function linesOf(chunks, maxSize = Infinity) {
  const found = [];
  const reader = new LineReader({
    maxSize: () => maxSize,
    line: (bytes) => found.push(`${bytes}`),
    tooLong: (head, tail) => found.push({ head: `${head}`, tail: `${tail}` }),
  });
  for (const chunk of chunks) reader.read(Buffer.from(chunk));
  reader.flush();
  return found;
}

describe('lines', () => {
  test('are the same wherever the chunks end, inside a character too', () => {
    const line = fc.string({ unit: 'grapheme', minLength: 1 }).filter((text) => !/[\r\n\uFEFF]/.test(text));
    return holds([fc.array(line), fc.integer({ min: 1, max: 9 })], (lines, size) => {
      const bytes = Buffer.from(`\uFEFF${lines.join('\r\n\n')}`);
      expect(linesOf(chunked(bytes, size))).toEqual(lines);
    });
  });

  test('over the limit are skipped but for their ends, and the next is read', () => {
    const long = Buffer.from(`start${'x'.repeat(20_000)}end\nnext\n`);
    expect(linesOf(chunked(long, 1000), 10_000)).toEqual([
      { head: 'start'.padEnd(4096, 'x'), tail: 'end'.padStart(4096, 'x') },
      'next',
    ]);
  });

  test('hold a JSON text that was written on several', () => {
    expect(`${asLine(Buffer.from('{\r\n"a":\n"b\\n"}'))}`).toBe('{  "a": "b\\n"}\n');
  });
});

function* chunked(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

const STUBBORN = `process.on('SIGTERM', () => {}); setInterval(() => {}, 1000); console.log(process.pid);`;
const launcher = (then) =>
  `require('child_process').spawn(process.execPath, ['-e', ${JSON.stringify(STUBBORN)}], { stdio: 'inherit' }); ${then}`;
const start = (command, more) => startChild({ command, env: {}, cwd: tmpdir(), grace: 50, ...more });

describe('a child', () => {
  test.for([
    ['ignores stdin and SIGTERM', `process.on('SIGTERM', () => {})`],
    ['exits by itself', `process.stdin.on('end', () => process.exit()).resume()`],
  ])('that %s leaves no descendant', async ([, then]) => {
    const child = await start([process.execPath, '-e', launcher(then)]);
    const [grandchild] = await once(child.stdout, 'data');
    await child.end();
    await expect.poll(() => [child.pid, Number(grandchild)].filter(isRunning)).toEqual([]);
  });

  test('has only the environment that it is given', async () => {
    const child = await start([process.execPath, '-p', 'process.env.A + process.env.PATH'], {
      env: { A: 'a' },
    });
    expect(`${await once(child.stdout, 'data')}`).toBe('aundefined\n');
    expect(await child.exited).toEqual({ code: 0, signal: null });
  });

  test('that cannot start says why, without its arguments', async () => {
    await expect(start(['no-such-program', 'secret'])).rejects.toThrow(
      /^no-such-program could not be started: there is no such program on the PATH$/,
    );
    await expect(start([process.execPath], { cwd: '/no/such' })).rejects.toThrow(
      'there is no folder /no/such',
    );
  });
});
