import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadConfigFile } from '../src/config/load.ts';
import { configSchema } from '../src/config/schema.ts';
import { REASONS } from '../src/core/reasons.ts';
import { limitOptions } from '../src/gate/options.ts';
import { writeConfig } from './support/cli.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const rowsOf = (text) =>
  [...text.matchAll(/^\| `.*/gm)].map(([row]) =>
    row
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim().replaceAll('`', '')),
  );

test('every reason is documented with its status and code', () => {
  const documented = Object.fromEntries(
    rowsOf(read('docs/answers.md')).map(([reason, status, code]) => [reason, [+status, +code]]),
  );
  expect(documented).toEqual(
    Object.fromEntries(Object.entries(REASONS).map(([reason, { status, code }]) => [reason, [status, code]])),
  );
});

test('every limit is documented with its default', () => {
  const documented = Object.fromEntries(
    rowsOf(read('docs/security.md').split('\n## Limits')[1]).map(([key, value]) => [key, value]),
  );
  expect(Object.keys(documented)).toEqual(Object.keys(limitOptions.shape));
  // Its default follows from the machine.
  delete documented.totalMemory;
  expect(limitOptions.parse(documented)).toEqual(limitOptions.parse({}));
});

test('every top-level key is documented', () => {
  const documented = rowsOf(read('docs/configuration.md')).flatMap(([keys]) => keys.split(', '));
  expect(Object.keys(configSchema.shape).filter((key) => !documented.includes(key))).toEqual(['$schema']);
});

test('every link leads somewhere, and the README leads to every page', () => {
  const anchorsOf = (file) =>
    [...readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(ROOT, dirname(page), path) : join(ROOT, page);
      return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
  expect(PAGES.slice(1).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
});

/** What a block that starts with `# fragment` is laid over. */
const REST_OF_A_CONFIG = {
  publicUrl: 'https://mcp.acme.com',
  secret: 'x'.repeat(32),
  admin: { clients: 'console' },
  issuers: [{ issuer: 'https://auth.acme.com' }],
  roles: { reader: 'cases:read', editor: 'cases:write', lead: 'gatehouse:approve', admin: '*' },
  rules: [],
  upstreams: { cases: { url: 'http://cases.internal:3000/mcp' } },
};

function sampleFor(reference) {
  if (reference.startsWith('file:') && /\.(crt|key|pem)$/.test(reference)) return 'x-----BEGIN SAMPLE';
  if (reference.includes('REDIS')) return 'rediss://redis.internal';
  return reference.includes('URL') ? 'https://hooks.acme.com/x' : 'x'.repeat(32);
}

function errorsIn(file) {
  try {
    loadConfigFile(file);
    return [];
  } catch (error) {
    return error.problems.filter(({ warning }) => !warning);
  }
}

const configs = PAGES.flatMap((page) =>
  [...read(page).matchAll(/^ *```yaml\n(.*?)^ *```/gms)].map(([, block], index) => [page, index + 1, block]),
);

test.each(configs)('%s: config %d loads', (_page, _index, block) => {
  const filled = block.replaceAll(/\$\{([^}]+)\}/g, (_, reference) => sampleFor(reference));
  const given = parse(filled);
  const whole = /^\s*# fragment/.test(block)
    ? { ...REST_OF_A_CONFIG, ...given, roles: { ...REST_OF_A_CONFIG.roles, ...given.roles } }
    : filled;
  // The samples are no real certificates.
  expect(
    errorsIn(writeConfig(whole)).filter(({ path }) => !path.includes('tls') && !path.includes('ca')),
  ).toEqual([]);
});
