import { posix, win32 } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compileCondition } from '../../src/policy/conditions/condition.ts';

const SEEDED = { seed: 11, numRuns: 3000 };

function evaluator(source) {
  const condition = compileCondition(source);
  return (x, bound) => {
    const answer = condition.evaluate({ args: { x, bound }, principal: {}, marks: new Set() });
    if (typeof answer === 'boolean') return answer ? 'inside' : 'outside';
    return answer.error.startsWith('in `') ? 'ambiguous' : answer.error;
  };
}

function table(verdictOf, groups) {
  const rows = Object.entries(groups).flatMap(([verdict, inputs]) => inputs.map((input) => [input, verdict]));
  test.each(rows)('%j is %s', (input, verdict) => expect(verdictOf(input)).toBe(verdict));
}

/** Checks every definite verdict against other readers of the same text, and that both verdicts came up. */
async function agrees(verdictOf, starts, pieces, readings) {
  const seen = new Set();
  const tail = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 5 });
  const property = fc.property(fc.constantFrom(...starts), tail, (start, rest) => {
    const verdict = verdictOf(start + rest);
    seen.add(verdict);
    if (verdict === 'ambiguous') return;
    for (const inside of readings(start + rest)) expect(inside).toBe(verdict === 'inside');
  });
  await fc.assert(property, SEEDED);
  expect(seen).toEqual(new Set(['inside', 'outside', 'ambiguous']));
}

describe('pathWithin', () => {
  const verdictOf = evaluator('pathWithin(args.x, "/srv/shared")');
  const under = (names) => names.map((name) => `/srv/shared/${name}`);
  table(verdictOf, {
    inside: [
      '/srv/shared',
      ...under(['', 'a/b.txt', '.git', 'a..b', 'Q1 résumé.pdf', '50% off', '[id].tsx']),
      ...under(['$route.tsx', 'Outer$Inner.class', 'Outer$1.class', 'routes/$id/page.tsx', '~$draft.docx']),
    ],
    outside: ['/', '/srv', '/srv/shared-hr/a', '/etc/passwd', '/x/srv/shared', '/etc/$route.tsx'],
    ambiguous: [
      ...under(['../etc', '..', './a', '/a', '..\\etc', '%2e%2e/etc', '%u002e', 'a\0', 'a\n/etc', '.. /etc']),
      ...under([
        '..;/etc',
        '．．/etc',
        'a／b',
        '.\u200c./etc',
        '\ud800',
        '{..,a}/etc',
        '${X}',
        '$HOME',
        '*',
        '..¥a',
      ]),
      ...under(['..$x/etc', '.$1./etc', '$x../etc', '..$@/etc', '%2$1e%2$1e/etc', '$(id)', 'a$IFS/etc']),
      '/srv/shared$x/a',
      '/srv/$x/shared/a',
      '/$x/srv/shared/a',
      '',
      'srv/shared',
      '~/a',
      'C:\\srv',
      'file:///srv/shared',
      '//srv/shared',
      '/srv/shared ',
      '/etc/../srv',
      '/SRV/shared/a',
      '/srv/shared./a',
      '/srv/SHARED~1/a',
      '/srv/[s]hared/a',
      '/srv/ſhared',
      1,
      null,
      ['/srv/shared'],
    ],
  });

  test('a computed directory is held to the same rules', () => {
    const computed = evaluator('pathWithin(args.x, args.bound)');
    expect(computed('/a/b', '/')).toBe('inside');
    expect(computed('/a/b', '/a/')).toBe('inside');
    expect(computed('/a/b', '')).toBe('ambiguous');
    expect(computed('/a/$b/c', '/a/$b')).toBe('ambiguous');
    expect(computed('/a/b', '/c/..')).toBe('ambiguous');
    expect(computed(`/a/${'b'.repeat(4096)}`, '/a')).toBe('ambiguous');
  });

  test('a verdict holds however the server resolves the path', async () => {
    const pieces = ['/', '/', '.', '..', '\\', 'a', 'shared', 'Shared', '%2e', '．', ' ', '$x', '$1'];
    await agrees(verdictOf, ['/srv/shared/', '/srv/', '/'], pieces, (path) =>
      [
        posix.resolve(path),
        ...[/\$\w+/g, /\$(?:\d|\w+)/g].map((unset) => posix.resolve(path.replaceAll(unset, ''))),
        posix.resolve(decodeURIComponent(path).normalize('NFKC').trim()),
        win32.normalize(path).replaceAll('\\', '/').toLowerCase(),
      ].map((resolved) => `${resolved}/`.startsWith('/srv/shared/')),
    );
  });
});

describe('emailsWithin', () => {
  const verdictOf = evaluator('emailsWithin(args.x, ["acme.com", "Acme.org"])');
  table(verdictOf, {
    inside: ['a@acme.com', 'A.B+tag@ACME.COM', "o'brien@acme.org", ['a@acme.com', 'b@acme.org']],
    outside: ['a@notacme.com', 'a@acme.com.other.test', 'a@eu.acme.com', ['a@acme.com', 'b@other.test']],
    ambiguous: [
      'x@other.test, y@acme.com',
      'x@other.test;y@acme.com',
      'x y@acme.com',
      'A <a@acme.com>',
      ' a@acme.com',
      '"x@other.test"@acme.com',
      'x%other.test@acme.com',
      'other.test!x@acme.com',
      '@other.test:a@acme.com',
      'a@acme.com\r\nBcc: x@other.test',
      'a@acme.com\n',
      'a(b)@acme.com',
      '=?utf-8?q?x=40b?=@acme.com',
      'a@acme.com.',
      'a@аcme.com',
      'a@[192.0.2.1]',
      'a@192.0.2.1',
      'a@acme',
      '-f@acme.com',
      '|a@acme.com',
      '',
      'acme.com',
      '@acme.com',
      'a..b@acme.com',
      null,
      [],
      [['a@acme.com']],
      ['a@other.test', 'b'],
      { address: 'a@acme.com' },
    ],
  });

  test('a verdict holds for every address that a mailer could find in the text', async () => {
    const pieces = ['@acme.com', '@acme.com', '@other.test', 'a', ',', ' ', '%', '!', '"', '\n', '<', '.'];
    await agrees(verdictOf, ['a', 'a@other.test'], pieces, (text) =>
      text.split(/[,\s%!<"]/).map((address) => address.split('@')[1] === 'acme.com'),
    );
  });
});

describe('urlWithin', () => {
  const verdictOf = evaluator('urlWithin(args.x, "https://acme.com/api")');
  const at = (rests) => rests.map((rest) => `https://acme.com${rest}`);
  table(verdictOf, {
    inside: [...at(['/api', '/api/', ':443/api/a%20b', '/api/@a?next=../b#c']), 'HTTPS://ACME.com/api'],
    outside: [
      ...at(['', '/api-admin', '/?/api', ':8443/api', '.other.test/api']),
      'http://acme.com/api',
      'https://eu.acme.com/api',
      'https://192.0.2.1/api',
      'https://[2001:db8::1]/',
    ],
    ambiguous: [
      ...at([
        '@other.test/api',
        ':x@other.test/',
        '\\@other.test/',
        '#@other.test',
        './api',
        ':0443/api',
        ':99999',
      ]),
      ...at([
        '/api/../a',
        '/api/%2e%2e/a',
        '/api/%252e%252e/a',
        '/api/..%2fa',
        '/api/a%5cb',
        '/api/..;/a',
        '//api',
      ]),
      ...at([
        '/api/..%3f',
        '/api/%c0%ae',
        '/api/%ef%bc%8e',
        '/api/%00',
        '/api/%',
        '/api/a b',
        '/api\n',
        '/api?\r\n',
      ]),
      ...at(['/API', '/%61pi', '/api;a/b', '/api/{..}']),
      'https://a@acme.com/api',
      'https:acme.com/api',
      'https:///acme.com/api',
      '//acme.com/api',
      '/api',
      '',
      'https://аcme.com/api',
      'https://acme%2ecom/api',
      'https://0xc0.0.2.1/',
      'https://3221225985/',
      'https://[::ffff:c000:201]/',
      'file:///api',
      'javascript:1',
      ' https://acme.com/api',
      1,
    ],
  });

  test('a verdict holds whether or not the server decodes before it resolves', async () => {
    const pieces = [
      '/',
      '/',
      '.',
      '..',
      '\\',
      'api',
      'API',
      '%2e',
      '%2f',
      '%3f',
      '@',
      '?',
      '#',
      ':443',
      'a.test',
    ];
    await agrees(verdictOf, at(['', '/', '/api/']), pieces, (text) =>
      [text, decodeURIComponent(text), text.toLowerCase()].map((reading) => {
        const { origin, pathname } = new URL(reading);
        return `${origin}${pathname}/`.startsWith('https://acme.com/api/');
      }),
    );
  });
});
