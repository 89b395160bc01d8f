import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { readYamlFile } from '../../src/yaml/file.ts';
import { scratchFolder } from '../support/servers.js';
import { writeConfig } from '../support/cli.js';
import { edited, lineOf, problemsOf, project, SAMPLE } from './sample.js';

const meaningOf = (text) => ({ ...project(text).load().config, dataDir: undefined });

describe('a config as people save it', () => {
  it.each([
    ['a byte order mark', `\uFEFF${SAMPLE}`],
    ['CRLF', SAMPLE.replaceAll('\n', '\r\n')],
    ['CR', SAMPLE.replaceAll('\n', '\r')],
    ['spaces at the ends of lines', SAMPLE.replaceAll('\n', ' \t\n')],
    ['document markers', `---\n${SAMPLE}---\n`],
    ['one value for a list', edited('[list_secrets]', 'list_secrets')],
    ['spaces inside quotes', edited('role: reader', "role: ' reader '")],
    ['a number in quotes', edited('500', "'500'")],
    ['an alias', edited('[cases:read]', '[&read cases:read]', "'list_*': cases:read", "'list_*': *read")],
    [
      'a merge',
      edited(
        'export_cases: {',
        'export_cases: &base {',
        'post_public: {',
        'post_public: { <<: *base, marks: [],',
      ),
    ],
  ])('means the same with %s', (_, text) => {
    expect(meaningOf(text)).toEqual(meaningOf(SAMPLE));
  });

  it('means the same as JSON', () => {
    const { value } = readYamlFile(writeConfig(SAMPLE));
    expect(meaningOf(JSON.stringify(value, undefined, '\t'))).toEqual(meaningOf(SAMPLE));
  });

  it('reads back whatever data was written as YAML or JSON', async () => {
    const folder = scratchFolder();
    const text = fc.string().filter((each) => !each.startsWith('`'));
    const leaf = fc.oneof(text, fc.integer(), fc.boolean(), fc.constant(null));
    const key = fc.stringMatching(/^[a-z*!:\d-]{1,6}$/);
    const data = fc.dictionary(key, fc.oneof(leaf, fc.array(leaf), fc.dictionary(key, leaf)));
    const property = fc.property(data, fc.constantFrom(stringify, JSON.stringify), (value, write) => {
      expect(readYamlFile(writeConfig(write(value), folder)).value).toEqual(value);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe('YAML that could be misread', () => {
  it.each([
    ['args.amount < 100', '! has(args.amount)', /leading !/],
    ['args.amount < 100', '!has(args.amount)', /leading !/],
    ['args.amount < 100', '!("private" in marks) || true', /leading.* !/],
    ['args.amount < 100', '"private" in marks', /after a quote/],
    ['[gatehouse:approve]', '[*]', /leading \*/],
    ['[list_secrets]', '[*_secrets]', /leading \*/],
    ['[console]', '[${CLIENT}]', /needs quotes/],
    ['{ clients: [console] }', '{ clients: ${CLIENT} }', /needs quotes/],
    ['  lead:', '\tlead:', /tab/],
    ['lead: ', 'lead:\u00a0', /special space/],
    ['publicUrl', '```yaml\npublicUrl', /Markdown/],
    ['  lead:', '\u00a0\u00a0lead:', /special space/],
    ['[list_secrets]', '[‘list_secrets’]', /curly quote/],
    ['[list_secrets]', '[list_secrets\u200b]', /invisible/],
    ['[list_secrets]', 'list_secrets, list_keys', /one value/],
    ['[list_secrets]', 'list_secrets list_keys', /one value/],
    ['sub: former', 'sub: "a,b"', /one value/],
    ['sub: former', 'sub: 110169484474386276334', /expected text.*quotes/],
    ['sub: former', 'sub: true', /expected text.*quotes/],
    ['sub: former', 'claim: { org: 110169484474386276334 }', /quotes/],
    ['sub: former', 'claim: { org: 1.10 }', /quotes/],
    ['sub: former', 'claim: { org: 0123 }', /number or text/],
    ['sub: former', 'claim: { org: 7e51 }', /number or text/],
    ['sub: former', 'claim: { __proto__: a, b: c }', /__proto__/],
    ['deny: true', 'deny: yes', /deny: true/],
    ['has(args.force) && args.force', 'yes', /true or false/],
    ['per: session', 'per: 1M', /duration/],
    ['calls: 500', 'calls: 2,000', /comma/],
    ['  lead:', '  reader: []\n  lead:', /"reader" is given twice/],
    ['  lead:', "  'reader ': []\n  lead:", /"reader" is given twice/],
  ])('refuses %j changed to %j, and says why', (from, to, cause) => {
    const problems = problemsOf(edited(from, to)).filter(({ warning }) => !warning);
    expect(problems).toHaveLength(1);
    expect(problems[0].line).toBe(lineOf(from));
    expect(`${problems[0].message} ${problems[0].fix}`).toMatch(cause);
  });

  it.each([
    ['', /empty/],
    ['# nothing\n', /empty/],
    [`${SAMPLE}---\nguards: []\n`, /second document/],
    ['- a\n', /expected a map/],
    ['a: &a [*a]\n', /no anchor/],
    [`a: ${'['.repeat(5000)}`, /./],
  ])('refuses a file that is not one map: %#', (text, cause) => {
    expect(problemsOf(text)).toMatchObject([{ message: expect.stringMatching(cause) }]);
  });

  it('refuses a file that is not UTF-8', () => {
    const { load } = project(SAMPLE, { 'gatehouse.yaml': Buffer.from(`\uFEFF${SAMPLE}`, 'utf16le') });
    expect(load).toThrow(/not saved as UTF-8/);
  });

  it('refuses aliases that multiply', () => {
    const levels = Array.from(
      { length: 12 },
      (_, at) => `l${at + 1}: &l${at + 1} [${`*l${at}, `.repeat(9)}x]`,
    );
    expect(problemsOf(['l0: &l0 x', ...levels].join('\n'))).toMatchObject([
      { message: expect.stringMatching(/million/) },
    ]);
  });

  it.each([
    'bearer: *hunter2',
    'bearer: !hunter2',
    'bearer: >hunter2',
    'bearer: "a" hunter2',
    'bearer: "a\\hunter2"',
    '{ bearer:hunter2 }',
    '{ bearer: a,hunter2 }',
    'bearer: hunter2é',
    'hunter2',
  ])('does not repeat the secret in %s', (written) => {
    const problems = problemsOf(edited('    tools:', `    auth:\n      ${written}\n    tools:`));
    const said = problems.map(({ message, fix }) => `${message} ${fix}`);
    expect(said.length).toBeGreaterThan(0);
    expect(said.join('\n')).not.toContain('unter2');
  });
});
