import { createHmac } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { runAtOnce } from '../core/async/slices.ts';
import type { Steps } from '../core/async/slices.ts';
import type { Keyring } from '../core/keyring.ts';
import { MIN_MASKED_LENGTH } from '../core/secrets.ts';
import { Needles } from './needles.ts';
import { findInJson, redact } from './redact.ts';
import type { Finder, Occurrence } from './redact.ts';
import { mayHideAscii } from './unescape.ts';

const TAG_LENGTH = 8;
/** Text that JSON can spell differently only with `\u00XX` and `\/`. */
const PLAIN = /^[ !#-[\]-~]*$/;

/**
 * Keeps the credentials that the gateway holds out of answers, logs and the trail. There is one for the whole
 * gateway, which outlives reloads: a server can repeat a credential that was another caller's, or has been replaced.
 */
export class Masker {
  readonly #needles = new Needles();
  readonly #configured = new Set<string>();
  /** Tokens come and go, so those that were used last are kept. */
  readonly #tokens = new LRUCache<string, Buffer>({
    maxSize: 16 * 2 ** 20,
    sizeCalculation: (needle) => 2 * needle.length + 300,
    dispose: (needle) => this.#needles.delete(needle),
  });
  #allPlain = true;
  /** The first is written. Those of earlier secrets are still recognised. */
  readonly #tags: readonly string[];
  readonly #markerEnds: readonly Buffer[];

  constructor(keyring: Keyring) {
    this.#tags = keyring
      .keys('marker tag')
      .map((key) => createHmac('sha256', key).digest('hex').slice(0, TAG_LENGTH));
    this.#markerEnds = this.#tags.map((tag) => Buffer.from(`:${tag}]`));
  }

  /** A value from the config. It is masked for as long as the process runs. */
  addConfigured(value: string): void {
    if (value.length >= MIN_MASKED_LENGTH && !this.#configured.has(value)) this.#add(value);
    this.#configured.add(value);
  }

  /** A token that has been fetched, signed or read from a file. Telling it again at each use keeps it. */
  addToken(value: string): void {
    if (value.length >= MIN_MASKED_LENGTH && !this.#configured.has(value) && !this.#tokens.get(value))
      this.#tokens.set(value, this.#add(value));
  }

  readonly markerOf = (kind: string): string => `[redacted:${kind}:${this.#tags[0]}]`;

  /** A JSON text, with a marker in place of each credential. */
  *maskJson(bytes: Buffer): Steps<Buffer> {
    if (this.#needles.empty) return bytes;
    const isAsWritten = this.#allPlain && !mayHideAscii(bytes);
    if (isAsWritten && (yield* this.#needles.findIn(bytes, 1)).length === 0) return bytes;
    return yield* redact(bytes, yield* findInJson(bytes, this.#findCredentials), this.markerOf);
  }

  /** For JSON that the gateway has written itself, such as an audit record. */
  maskJsonText(json: string): string {
    if (this.#needles.empty) return json;
    const bytes = Buffer.from(json);
    const masked = runAtOnce(this.maskJson(bytes));
    return masked === bytes ? json : masked.toString();
  }

  /** For a short text, such as a field of a log line. */
  maskText(text: string): string {
    return text.length < MIN_MASKED_LENGTH
      ? text
      : (JSON.parse(this.maskJsonText(JSON.stringify(text))) as string);
  }

  /** Whether a JSON text holds one of this gateway's markers, which is known by its end. */
  *holdsMarker(bytes: Buffer): Steps<boolean> {
    const ends = this.#markerEnds;
    if (!mayHideAscii(bytes)) return ends.some((end) => bytes.includes(end));
    const find: Finder = function* (text) {
      yield;
      const start = Math.max(...ends.map((end) => text.indexOf(end)));
      return start === -1 ? [] : [{ kind: 'marker', start, end: start + 1 }];
    };
    return (yield* findInJson(bytes, find)).length > 0;
  }

  readonly #findCredentials: Finder = (text) => withKind('credential', this.#needles.findIn(text));

  #add(value: string): Buffer {
    // A buffer from Node's shared pool would keep the whole pool.
    const needle = Buffer.alloc(Buffer.byteLength(value), value);
    this.#needles.add(needle);
    this.#allPlain &&= PLAIN.test(value);
    return needle;
  }
}

function* withKind(kind: string, spans: ReturnType<Needles['findIn']>): Steps<Occurrence[]> {
  return (yield* spans).map(({ start, end }) => ({ kind, start, end }));
}
