import { principalKey } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { EventFields } from '../../mcp/sse.ts';
import type { HeaderList, Sender } from '../credentials/credentials.ts';

export interface OutboundMessage {
  /** POST carries a message. GET opens a session's stream, and DELETE ends the session. */
  readonly verb: string;
  readonly body: Buffer | undefined;
  /** Its answer is a stream that stays open. */
  readonly listens: boolean;
  /** It is a client's JSON-RPC request, as against a notification or an answer. */
  readonly isRequest?: boolean;
}

export interface SendContext {
  readonly sender: Sender;
  /** Credentials, and those of the client's headers that may cross. */
  readonly headers: HeaderList;
  /** The upstream's own ids, unsealed. */
  readonly session: string | undefined;
  readonly lastEventId: string | undefined;
  /** The `cookie` of the answer that opened the session. */
  readonly cookie?: string | undefined;
  /** For one message of the answer, in bytes. */
  readonly maxSize: number;
  /** The gateway asks by itself, and nobody waits for the answer. */
  readonly background?: boolean;
}

/** Equal for the requests among which a cancellation's id names one: those of a session, or of a client without. */
export const conversationOf = ({ sender: { principal }, session }: SendContext) =>
  JSON.stringify([principalKey(principal), session ?? { client: principal.client }]);

export interface AnswerHead {
  readonly status: number;
  /** Those that the client may see. */
  readonly headers: HeaderList;
  /** The id of a session that the upstream names. */
  readonly session: string | undefined;
  /** The cookies that came with `session`, as a `Cookie` header. The client never sees them. */
  readonly cookie?: string | undefined;
  /** The `WWW-Authenticate` of a 403. The client never sees it. */
  readonly challenge?: string | undefined;
  /** Any number of messages may follow. Otherwise at most one does. */
  readonly streamed: boolean;
}

/** Takes an upstream's answer: `begin`, its messages, and `end`. `fail` may take over at any point. */
export interface Sink {
  begin(head: AnswerHead): void;
  /** A stream's event may have no message, as one that only sets an id. */
  message(bytes: Buffer | undefined, event?: EventFields): void;
  /** The transport holds this many bytes of a message that is not complete. */
  buffered(bytes: number): void;
  end(): void;
  fail(refusal: Refusal): void;
}

/** One message on its way, and its answer. */
export interface Exchange {
  pause(): void;
  resume(): void;
  /** The sink hears nothing more. */
  abort(): void;
}

/** The way to one upstream. A message is sent once: no retry, no redirect. */
export interface Transport {
  send(message: OutboundMessage, context: SendContext, sink: Sink): Exchange;
  /** A reload has replaced it. It still takes requests that had set out, but keeps nothing ready for more. */
  retire?(): void;
  /** Resolves once the exchanges under way have ended. */
  close(): Promise<void>;
}
