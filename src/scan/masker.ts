import { createHmac } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { runAtOnce } from '../core/async/slices.ts';
import type { Steps } from '../core/async/slices.ts';
import type { Keyring } from '../core/keyring.ts';
import { MIN_MASKED_LENGTH } from '../core/secrets.ts';
import type { Span } from '../mcp/json/splice.ts';
import { findInJson } from './find.ts';
import { findByPiece } from './finder.ts';
import type { Finder } from './finder.ts';
import { Needles } from './finders/needles.ts';
import { redact } from './redact.ts';

const TAG_LENGTH = 8;
const MARKER_PIECE = 64 * 1024;
/** Text that JSON can spell differently only with `\u00XX` and `\/`. */
const PLAIN = /^[ !#-[\]-~]*$/;

/**
 * Keeps the credentials that the gateway holds out of answers, logs and the trail. There is one for the whole
 * gateway, which outlives reloads: a server can repeat a credential that was another caller's, or has been replaced.
 */
export class Masker {
  readonly #needles = new Needles();
  readonly #configured = new Set<string>();
  /** Tokens come and go. Each is masked while it has a holder, or is among those that were used last. */
  readonly #tokens = new Map<string, { readonly needle: Buffer; references: number }>();
  readonly #holders = new FinalizationRegistry<string>((value) => this.#release(value));
  readonly #recent = new LRUCache<string, true>({
    maxSize: 16 * 2 ** 20,
    sizeCalculation: (_, value) => 2 * value.length + 300,
    dispose: (_, value) => this.#release(value),
  });
  readonly #credentials = {
    kind: 'credential',
    minLength: MIN_MASKED_LENGTH,
    readsJson: true,
    find: (text: Buffer, limit: number) => this.#needles.findIn(text, limit),
  };
  /** The first is written. Those of earlier secrets are still recognised. */
  readonly #tags: readonly string[];
  readonly #markers: readonly Finder[];

  constructor(keyring: Keyring) {
    this.#tags = keyring
      .keys('marker tag')
      .map((key) => createHmac('sha256', key).digest('hex').slice(0, TAG_LENGTH));
    this.#markers = this.#tags.map((tag) => markerFinder(Buffer.from(`:${tag}]`)));
  }

  /** A value from the config. It is masked for as long as the process runs. */
  addConfigured(value: string): void {
    if (value.length >= MIN_MASKED_LENGTH && !this.#configured.has(value)) this.#add(value);
    this.#configured.add(value);
  }

  /** A token that has been fetched, signed or read from a file. Telling it again at each use keeps it. */
  addToken(value: string): void {
    if (!this.#recent.get(value) && this.#retain(value)) this.#recent.set(value, true);
  }

  /** Masks a token until `holder` is collected, so that no flood of other tokens can push it out. */
  holdToken(value: string, holder: object): void {
    if (this.#retain(value)) this.#holders.register(holder, value);
  }

  readonly markerOf = (kind: string): string => `[redacted:${kind}:${this.#tags[0]}]`;

  /** Absent while there is nothing to mask. */
  get finder(): Finder | undefined {
    return this.#needles.empty ? undefined : this.#credentials;
  }

  /** A JSON text, with a marker in place of each credential. */
  *maskJson(bytes: Buffer): Steps<Buffer> {
    const found = yield* findInJson(bytes, this.finder ? [this.finder] : [], { limit: Infinity });
    return yield* redact(bytes, found, this.markerOf);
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
    return (yield* findInJson(bytes, this.#markers, { limit: 1 })).length > 0;
  }

  /** Returns false for a value that is too short to mask, or is masked for good. */
  #retain(value: string): boolean {
    if (value.length < MIN_MASKED_LENGTH || this.#configured.has(value)) return false;
    this.#tokens.getOrInsertComputed(value, () => ({ needle: this.#add(value), references: 0 })).references++;
    return true;
  }

  #release(value: string): void {
    const token = this.#tokens.get(value);
    if (!token || --token.references > 0) return;
    this.#tokens.delete(value);
    this.#needles.delete(token.needle);
  }

  #add(value: string): Buffer {
    // A buffer from Node's shared pool would keep the whole pool.
    const needle = Buffer.alloc(Buffer.byteLength(value), value);
    this.#needles.add(needle);
    this.#credentials.readsJson &&= PLAIN.test(value);
    return needle;
  }
}

function markerFinder(end: Buffer): Finder {
  const search = (text: Buffer, from: number, to: number, found: Span[]) => {
    const at = (to - from === text.length ? text : text.subarray(from, to + end.length)).indexOf(end);
    if (at !== -1) found.push({ start: from + at, end: from + at + end.length });
  };
  const find = (text: Buffer) => findByPiece(text, 1, MARKER_PIECE, search);
  return { kind: 'marker', minLength: end.length, readsJson: true, find };
}
