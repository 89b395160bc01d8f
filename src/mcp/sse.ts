import { createParser } from 'eventsource-parser';
import type { EventSourceParser } from 'eventsource-parser';

/** What holding one chunk costs, beyond its bytes. */
const CHUNK_COST = 100;
const BLANK_LINE = /(?:\n\r?\n|\r\r)$/;
const EVENT_END = Buffer.from('\n\n');

export interface EventFields {
  readonly id?: string | undefined;
  readonly event?: string | undefined;
  readonly retry?: number | undefined;
  readonly comment?: true | undefined;
}

export interface SseEvent extends EventFields {
  readonly data?: Buffer | undefined;
}

/** Splits a byte stream into events (WHATWG HTML, 9.2.6). It is read as Latin-1, which keeps every byte. */
export class SseReader {
  /** An upper bound of the memory held for the event that is not yet complete. */
  size = 0;
  /** An event has outgrown the limit, and nothing more can be read. */
  overflowed = false;
  readonly #parser: EventSourceParser;
  readonly #events: SseEvent[] = [];

  constructor(maxSize = Infinity) {
    const asText = (field: string | undefined) => field && Buffer.from(field, 'latin1').toString();
    this.#parser = createParser({
      maxBufferSize: maxSize + 'data: '.length,
      onComment: () => this.#events.push({ comment: true }),
      onRetry: (retry) => this.#events.push({ retry }),
      onId: (id) => this.#events.push({ id: asText(id) }),
      onEvent: ({ id, event, data }) => {
        // The parser has just announced this event's id on its own.
        if (id !== undefined) this.#events.pop();
        this.#events.push({ id: asText(id), event: asText(event), data: Buffer.from(data, 'latin1') });
        this.size = 0;
      },
      onError: ({ type }) => (this.overflowed ||= type === 'max-buffer-size-exceeded'),
    });
  }

  read(chunk: Buffer): SseEvent[] {
    const text = chunk.toString('latin1');
    if (!this.overflowed) this.#parser.feed(text);
    this.size = BLANK_LINE.test(text.slice(-3)) ? 0 : this.size + chunk.length + CHUNK_COST;
    return this.#events.splice(0);
  }
}

/** In pieces, so that a large message is not copied. */
export function formatEvent({ id, event, retry, comment, data }: SseEvent): Buffer[] {
  let head = comment ? ':\n' : '';
  if (event) head += `event: ${event}\n`;
  if (id !== undefined) head += `id: ${id}\n`;
  if (retry !== undefined) head += `retry: ${retry}\n`;
  if (!data) return [Buffer.from(`${head}\n`)];
  const lines =
    data.includes(0x0a) || data.includes(0x0d)
      ? Buffer.from(data.toString('latin1').replaceAll(/\r\n?|\n/g, '\ndata: '), 'latin1')
      : data;
  return [Buffer.from(`${head}data: `), lines, EVENT_END];
}
