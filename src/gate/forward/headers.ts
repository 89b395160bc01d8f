import type { IncomingHttpHeaders } from 'node:http';
import { encodeHeaderValue } from '../../mcp/eras.ts';
import type { Outbound } from '../seals/unseal.ts';
import type { RequestContext } from '../request/context.ts';

const PASSED_UP = new Set(['accept', 'accept-language', 'user-agent', 'mcp-protocol-version']);
const TRACE_CONTEXT = new Set(['traceparent', 'tracestate']);
const PASSED_DOWN = ['mcp-protocol-version', 'retry-after', 'allow'];

/** Headers cross by allowlist. `own` are the proxy's, and replace any of the client's by the same name. */
export function headersUp(
  { request, message, intent, session }: RequestContext,
  outbound: Outbound,
  own: readonly string[],
): string[] {
  const headers = ['accept-encoding', 'identity', ...own];
  if (message) headers.push('content-type', 'application/json');
  if (session) headers.push('mcp-session-id', session.id);
  if (outbound.resumes) headers.push('last-event-id', outbound.resumes.id);
  for (const name in request.headers) {
    const value = request.headers[name];
    if (typeof value !== 'string') continue;
    if (name === 'mcp-name') {
      if (intent.method.routedBy)
        headers.push(name, outbound.taskId === undefined ? value : encodeHeaderValue(outbound.taskId));
    } else if (name === 'mcp-method' || name.startsWith('mcp-param-')) {
      if (message) headers.push(name, value);
    } else if (
      PASSED_UP.has(name) ? !hasHeader(own, name) : TRACE_CONTEXT.has(name) && !hasHeader(own, 'traceparent')
    ) {
      headers.push(name, value);
    }
  }
  return headers;
}

export function headersDown(headers: IncomingHttpHeaders): string[] {
  const passed: string[] = [];
  for (const name of PASSED_DOWN) {
    const value = headers[name];
    if (typeof value === 'string') passed.push(name, value);
  }
  return passed;
}

const hasHeader = (headers: readonly string[], name: string) =>
  headers.some((each, at) => at % 2 === 0 && each.toLowerCase() === name);
