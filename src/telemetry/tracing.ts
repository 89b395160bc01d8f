import type { IncomingHttpHeaders } from 'node:http';
import type { Steps } from '../core/async/slices.ts';
import type { Capability } from '../core/capability.ts';
import type { Log } from '../core/log.ts';
import type { Principal } from '../core/principal.ts';
import type { Reason } from '../core/reasons.ts';
import type { Message } from '../mcp/message.ts';

export interface TracedCall {
  readonly headers: IncomingHttpHeaders;
  readonly message: Message;
  readonly capability: Capability;
  readonly upstream: string;
  readonly principal: Principal;
}

export interface CallSpan {
  /** The trace context for the upstream: names and values in turn. */
  readonly headers: readonly string[];
  /** The call's body with the same context in `params._meta`, where the conventions for MCP carry it. */
  withContext(body: Buffer): Steps<Buffer>;
  /** `code` is that of the upstream's JSON-RPC error. */
  end(failure: string | undefined, code?: number): void;
  refuse(reason: Reason): void;
}

export interface Tracer {
  begin(call: TracedCall): CallSpan;
  /** Exports the spans that are still queued. */
  close(): Promise<void>;
}

/** OpenTelemetry is not even loaded unless its standard variables ask for traces. */
export async function startTracing(log: Log): Promise<Tracer | undefined> {
  const read = (name: string) => process.env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const exporter = read('TRACES_EXPORTER');
  const asked = exporter ?? read('EXPORTER_OTLP_TRACES_ENDPOINT') ?? read('EXPORTER_OTLP_ENDPOINT');
  if (!asked || exporter === 'none' || read('SDK_DISABLED') === 'true') return undefined;

  const protocol = read('EXPORTER_OTLP_TRACES_PROTOCOL') ?? read('EXPORTER_OTLP_PROTOCOL') ?? 'http/protobuf';
  if ((exporter ?? 'otlp') !== 'otlp' || (protocol !== 'http/protobuf' && protocol !== 'http/json')) {
    log.warn(
      { exporter, protocol },
      'tracing is off: only OTLP over http/protobuf or http/json is supported',
    );
    return undefined;
  }
  const { createTracer } = await import('./otel.ts');
  return createTracer(protocol, log);
}
