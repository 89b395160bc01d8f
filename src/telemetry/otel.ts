import { defaultTextMapSetter, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Span, TextMapGetter } from '@opentelemetry/api';
import { getNumberFromEnv, getStringFromEnv, W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import * as resources from '@opentelemetry/resources';
import * as sdk from '@opentelemetry/sdk-trace';
import { isObject } from '../core/json.ts';
import type { Json } from '../core/json.ts';
import type { Log } from '../core/log.ts';
import { JsonEdits } from '../mcp/json/edit.ts';
import type { CallSpan, TracedCall, Tracer } from './tracing.ts';

const NAME_ATTRIBUTE = {
  tool: 'gen_ai.tool.name',
  prompt: 'gen_ai.prompt.name',
  resource: 'mcp.resource.uri',
};
const MAX_TEXT = 512;
const propagator = new W3CTraceContextPropagator();
/** `_meta` holds any JSON that a caller likes, and the propagator expects header values. */
const ONLY_TEXT: TextMapGetter<Record<string, unknown>> = {
  keys: Object.keys,
  get: (carrier, key) => (typeof carrier[key] === 'string' ? carrier[key] : undefined),
};

const setting = (name: string) => getNumberFromEnv(`OTEL_${name}`);

/** The exporters and `envDetector` read their standard variables. The trace SDK reads none, so that is done here. */
export function createTracer(protocol: 'http/protobuf' | 'http/json', log: Log): Tracer {
  const provider = new sdk.TracerProvider({
    resource: resources
      .defaultResource()
      .merge(resources.resourceFromAttributes({ 'service.name': 'gatehouse' }))
      .merge(resources.detectResources({ detectors: [resources.envDetector] })),
    sampler: samplerFromEnv(log),
    spanLimits: {
      attributeCountLimit: setting('SPAN_ATTRIBUTE_COUNT_LIMIT') ?? setting('ATTRIBUTE_COUNT_LIMIT'),
      attributeValueLengthLimit:
        setting('SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT') ?? setting('ATTRIBUTE_VALUE_LENGTH_LIMIT'),
      eventCountLimit: setting('SPAN_EVENT_COUNT_LIMIT'),
    },
    spanProcessors: [
      new sdk.BatchSpanProcessor({
        exporter: protocol === 'http/json' ? new JsonExporter() : new ProtobufExporter(),
        scheduledDelayMillis: setting('BSP_SCHEDULE_DELAY'),
        exportTimeoutMillis: setting('BSP_EXPORT_TIMEOUT'),
        maxQueueSize: setting('BSP_MAX_QUEUE_SIZE'),
        maxExportBatchSize: setting('BSP_MAX_EXPORT_BATCH_SIZE'),
      }),
    ],
  });
  const tracer = provider.getTracer('mcp-gatehouse');
  return {
    begin(call) {
      const { message, capability, headers } = call;
      // The context in `_meta` belongs to the message, so it wins over the HTTP request's header.
      const meta = message.params._meta;
      const parent = propagator.extract(
        ROOT_CONTEXT,
        isObject(meta) && meta.traceparent ? meta : headers,
        ONLY_TEXT,
      );
      const target = capability.kind === 'resource' ? '' : ` ${capability.name.slice(0, MAX_TEXT)}`;
      return spanOf(
        tracer.startSpan(
          `${message.method}${target}`,
          { kind: SpanKind.SERVER, attributes: attributesOf(call) },
          parent,
        ),
        meta,
      );
    },
    close: () => provider.shutdown(),
  };
}

function samplerFromEnv(log: Log): sdk.Sampler | undefined {
  const sampler = getStringFromEnv('OTEL_TRACES_SAMPLER')?.trim().toLowerCase() ?? 'parentbased_always_on';
  const ratios = { always_on: 1, always_off: 0, traceidratio: setting('TRACES_SAMPLER_ARG') ?? 1 };
  const ratio = new Map(Object.entries(ratios)).get(sampler.replace(/^parentbased_/, ''));
  if (ratio === undefined) {
    log.warn({ sampler }, 'this sampler is not supported, so the default is used');
    return undefined;
  }
  const root = new sdk.TraceIdRatioBasedSampler(ratio);
  return sampler.startsWith('parentbased_') ? new sdk.ParentBasedSampler({ root }) : root;
}

/** OpenTelemetry's semantic conventions for MCP. Arguments and results are never recorded. */
function attributesOf({ message, capability, headers, upstream, principal }: TracedCall): Attributes {
  return {
    'mcp.method.name': message.method,
    'mcp.protocol.version': headers['mcp-protocol-version'],
    'jsonrpc.request.id': `${message.id}`,
    'gen_ai.operation.name': capability.kind === 'tool' ? 'execute_tool' : undefined,
    [NAME_ATTRIBUTE[capability.kind]]: capability.name.slice(0, MAX_TEXT),
    'network.transport': 'tcp',
    'network.protocol.name': 'http',
    'gatehouse.upstream': upstream,
    'gatehouse.client': principal.client,
  };
}

function spanOf(span: Span, meta: Json | undefined): CallSpan {
  const carrier: Record<string, string> = {};
  propagator.inject(trace.setSpan(ROOT_CONTEXT, span), carrier, defaultTextMapSetter);
  const end: CallSpan['end'] = (failure, code) => {
    if (code !== undefined) span.setAttribute('rpc.response.status_code', `${code}`);
    if (failure)
      span
        .setAttribute('error.type', `${code ?? failure}`)
        .setStatus({ code: SpanStatusCode.ERROR, message: failure });
    span.end();
  };
  return {
    headers: Object.entries(carrier).flat(),
    withContext(body) {
      const edits = new JsonEdits();
      if (meta === undefined || meta === null) edits.set(['params', '_meta'], carrier);
      else if (isObject(meta)) {
        edits.remove(['params', '_meta', 'tracestate']);
        for (const [name, value] of Object.entries(carrier)) edits.set(['params', '_meta', name], value);
      }
      return edits.applyTo(body);
    },
    end,
    refuse(reason) {
      span.addEvent('guard.tool_denied', { 'gatehouse.reason': reason });
      end(reason);
    },
  };
}
