import { posix } from 'node:path';
import { UriTemplate } from '@modelcontextprotocol/sdk/shared/uriTemplate.js';
import { JSONRPCMessageSchema } from '@modelcontextprotocol/sdk/types.js';
import { createParser } from 'eventsource-parser';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.ts';
import { runAtOnce } from '../../src/core/async/slices.ts';
import { canonicalJson } from '../../src/core/canonical-json.ts';
import { Refusal } from '../../src/core/refusal.ts';
import { filterMessage } from '../../src/gate/filter/filter.ts';
import { JsonEdits } from '../../src/mcp/json/edit.ts';
import { exactValue, parseJson } from '../../src/mcp/json/read.ts';
import { readMessage } from '../../src/mcp/message.ts';
import { formatEvent, SseReader } from '../../src/mcp/sse.ts';
import { baseConfig } from '../support/gateway.js';
import { holds } from '../support/properties.js';

const pieces = (choices, maxLength) =>
  fc.array(fc.constantFrom(...choices), { maxLength }).map((parts) => parts.join(''));
const space = pieces([' ', '\n', '\t', '\r'], 1);

/** JSON text as it may be written, with whether some object in it has a key twice. */
const { written } = fc.letrec((tie) => {
  const string = pieces(['a', 'b', '\\u0061', '\\"', '\\\\', ':', ',', '{', ']', 'é', '__proto__'], 2).map(
    (text) => `"${text}"`,
  );
  const number = fc.constantFrom(
    '0',
    '-1',
    '1.0',
    '1e3',
    '-0.5E-2',
    '9007199254740993',
    '1e999',
    '0.1000000000000000000001',
  );
  return {
    written: fc
      .tuple(space, fc.oneof({ maxDepth: 4 }, tie('scalar'), tie('array'), tie('object')), space)
      .map(([a, node, b]) => ({ ...node, text: a + node.text + b })),
    scalar: fc
      .oneof(string, number, fc.constantFrom('true', 'null'))
      .map((text) => ({ text, repeats: false })),
    array: fc.array(tie('written'), { maxLength: 3 }).map((items) => ({
      text: `[${items.map(({ text }) => text).join()}]`,
      repeats: items.some(({ repeats }) => repeats),
    })),
    object: fc.array(fc.tuple(string, space, tie('written')), { maxLength: 3 }).map((members) => ({
      text: `{${members.map(([key, gap, { text }]) => `${key}${gap}:${text}`).join()}}`,
      repeats:
        new Set(members.map(([key]) => JSON.parse(key))).size < members.length ||
        members.some(([, , { repeats }]) => repeats),
    })),
  };
});

const damaged = (texts) =>
  fc
    .tuple(
      texts,
      fc.array(fc.tuple(fc.nat(), fc.nat(2), pieces('"\\{}[],:0.eE- '.split(''), 2)), { maxLength: 2 }),
    )
    .map(([text, cuts]) =>
      cuts.reduce(
        (whole, [at, length, put]) =>
          whole.slice(0, at % (whole.length + 1)) + put + whole.slice((at % (whole.length + 1)) + length),
        text,
      ),
    );

function orNothing(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

describe('the JSON reader', () => {
  test('refuses exactly the texts with a repeated key, and reads the rest as JSON.parse does', () =>
    holds(
      [written],
      ({ text, repeats }) => {
        const parsed = parseJson(text, 64);
        expect(repeats ? parsed : parsed.value).toEqual(repeats ? 'repeated key' : JSON.parse(text));
      },
      1000,
    ));

  test('takes no text that JSON.parse refuses', () =>
    holds(
      [damaged(written.map(({ text }) => text))],
      (text) => {
        expect(parseJson(text, 64) === 'not JSON').toBe(orNothing(() => JSON.parse(text)) === undefined);
      },
      1000,
    ));

  test('gives different integers different canonical forms, whatever their size', () =>
    holds([fc.bigInt(), fc.bigInt({ min: 1n, max: 9n })], (number, step) => {
      const canonical = (each) => {
        const text = `{"__proto__":[${each}]}`;
        return canonicalJson(exactValue(text, parseJson(text, 64)));
      };
      expect(canonical(number)).not.toBe(canonical(number + step));
    }));

  test('edits a text as one would edit its value', () =>
    holds(
      [
        written.filter(({ repeats }) => !repeats),
        fc.array(fc.nat(), { minLength: 1, maxLength: 3 }),
        fc.boolean(),
      ],
      ({ text: inner }, picks, remove) => {
        const text = ` [${inner}] `;
        const expected = JSON.parse(text);
        const path = [];
        let [parent, value] = [undefined, expected];
        for (const pick of picks) {
          const keys = typeof value === 'object' && value ? Object.keys(value) : [];
          if (keys.length === 0) break;
          const key = keys[pick % keys.length];
          path.push(Array.isArray(value) ? Number(key) : key);
          [parent, value] = [value, value[key]];
        }
        const edits = new JsonEdits();
        if (remove) edits.remove(path);
        else edits.set(path, 'new');
        if (!remove) parent[path.at(-1)] = 'new';
        else if (Array.isArray(parent)) parent.splice(path.at(-1), 1);
        else delete parent[path.at(-1)];
        expect(JSON.parse(runAtOnce(edits.applyTo(Buffer.from(text))))).toEqual(expected);
      },
      1000,
    ));

  test('sees the same id, method and name as the SDK does in the bytes that go up', async () => {
    const messages = written.map(
      ({ text }) =>
        `{"jsonrpc":"2.0","id":12,"method":"tools/call","params":{"name":"a","arguments":{"x":${text}}}}`,
    );
    await holds(
      [damaged(messages)],
      (text) => {
        const ours = runAtOnce(readMessage(Buffer.from(text), { depth: 64, values: 1000 }));
        if (ours.refusal) return expect(ours.refusal).toBeInstanceOf(Refusal);
        const theirs = JSONRPCMessageSchema.parse(JSON.parse(ours.bytes));
        expect([ours.id, ours.method, ours.params.name]).toEqual([
          theirs.id,
          theirs.method,
          theirs.params?.name,
        ]);
        const asSent = orNothing(() => JSONRPCMessageSchema.parse(JSON.parse(text)));
        if (asSent) expect(theirs).toEqual(asSent);
      },
      1000,
    );
  });
});

function readerOn(cases) {
  const config = baseConfig(
    { issuer: { url: 'https://auth.test' }, upstream: { url: 'http://127.0.0.1/mcp' }, dataDir: 'unused' },
    { cases },
  );
  const identity = {
    issuer: 'https://auth.test',
    sub: 'bob',
    domain: 'acme.test',
    scopes: [],
    claims: {},
    unverified: {},
    overage: [],
  };
  return { access: loadConfig(config).policy.accessOf(identity, 'cases'), route: {} };
}

test('no URI that the check lets through is a forbidden one to a server', async () => {
  const { access } = readerOn({
    resources: {
      'doc://h/open/{+path}': 'cases:read',
      'doc://h/open/hr/{+path}': 'cases:write',
      'doc://h/open/pay': 'cases:write',
    },
  });
  const forbidden = new UriTemplate('doc://h/open/hr/{+path}');
  const tails = pieces(
    [
      '/',
      '//',
      '\\',
      '.',
      '..',
      '%2e',
      '%2F',
      '%5c',
      '%25',
      '2e',
      '?',
      '#',
      ';',
      'hr',
      'HR',
      '%68r',
      'pay',
      'x',
      ' ',
      '\t',
      'open',
    ],
    6,
  );
  await holds(
    [tails],
    (tail) => {
      const uri = `doc://h/open/${tail}`;
      if (access.permit({ kind: 'resource', name: uri }) instanceof Refusal) return;
      const url = new URL(uri);
      expect(forbidden.match(url.href)).toBeNull();
      const decoded = orNothing(() => decodeURIComponent(url.pathname)) ?? url.pathname;
      const file = posix.normalize(decoded.replaceAll('\\', '/')).toLowerCase();
      expect(file).toMatch(/^\/open\//);
      expect(file).not.toMatch(/^\/open\/(hr\/.|pay\/?$)/);
    },
    5000,
  );
});

describe('the SSE relay', () => {
  function asClientsRead(text) {
    const seen = { events: [], retries: [] };
    createParser({
      onEvent: (event) => seen.events.push(event),
      onRetry: (retry) => seen.retries.push(retry),
    }).feed(text);
    return { events: seen.events, retry: seen.retries.at(-1) };
  }

  function split(text, cuts) {
    const bytes = Buffer.from(text);
    const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
    const reader = new SseReader();
    return ends.flatMap((end, at) => reader.read(bytes.subarray(ends[at - 1] ?? 0, end)));
  }

  const cuts = fc.array(fc.nat(), { maxLength: 6 });
  const ending = fc.constantFrom('\n', '\r', '\r\n');

  test('gives clients the events that the upstream sent, however the bytes were split', async () => {
    const line = pieces(['data', 'data:', 'id:', 'event:', 'retry:', ':', ' ', '7', 'é', '\0'], 3);
    const streams = fc
      .array(fc.tuple(line, ending), { maxLength: 12 })
      .map((lines) => `${lines.flat().join('')}\n\n\n`);
    await holds(
      [streams, cuts],
      (text, at) => {
        expect(asClientsRead(Buffer.concat(split(text, at).flatMap(formatEvent)).toString())).toEqual(
          asClientsRead(text),
        );
      },
      2000,
    );
  });

  test('never lets a hidden tool through, however its list is written or damaged', async () => {
    const reader = readerOn({});
    const lists = fc
      .tuple(written, space)
      .map(
        ([{ text }, gap]) =>
          `{"jsonrpc":"2.0",${gap}"id":1,"result":{"x":${text},"tools":${gap}[{"name":"delete_case"},${gap}{"name":"list_a"}]}}`,
      );
    await holds(
      [damaged(lists), ending, cuts],
      (list, end, at) => {
        const text = `${list
          .split(/\r\n?|\n/)
          .map((line) => `data:${line}${end}`)
          .join('')}${end}`;
        const relayed = split(text, at).flatMap((event) =>
          formatEvent({ ...event, data: runAtOnce(filterMessage(event.data, reader)).bytes }),
        );
        const shown = asClientsRead(Buffer.concat(relayed).toString()).events.flatMap(
          ({ data }) => orNothing(() => JSON.parse(data))?.result?.tools ?? [],
        );
        expect(shown.map(({ name }) => name)).not.toContain('delete_case');
      },
      1000,
    );
  });
});
