import type { SseEvent } from '../../mcp/sse.ts';
import type { Exchange } from '../../upstream/transports/transport.ts';

export type Pausable = Pick<Exchange, 'pause' | 'resume'>;

/** The way back to one request's client: a whole answer, or a stream. Writes after its end are ignored. */
export interface Reply {
  /** 0 until the answer begins. */
  readonly status: number;
  readonly streaming: boolean;
  /** How many events have been written. */
  readonly events: number;
  /** The bytes that the client has yet to take. */
  readonly unread: number;
  /** A whole answer. Once a stream has begun, the message becomes its last event. */
  send(status: number, headers: readonly string[], message?: Buffer): void;
  openStream(status: number, headers: readonly string[]): void;
  event(event: SseEvent): void;
  /** Pauses `source` for as long as the client does not keep up. */
  pace(source: Pausable): void;
  /** Holds back all further output until `promise`, which must not reject, has settled. */
  waitFor(promise: Promise<void>): void;
  /** Ends the connection at once, with whatever the client has not taken. */
  drop(): void;
  /** The listener is called once the answer has been delivered, or the client has gone. */
  onClose(listener: () => void): void;
}
