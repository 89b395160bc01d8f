/** The id of a client's session with an endpoint holds all that any replica needs to open a member's session for it. */
import { randomUUID } from 'node:crypto';
import { isObject, valueAt } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { isStateless } from '../../gate/request/context.ts';
import type { RequestContext } from '../../gate/request/context.ts';
import { STATELESS_VERSION } from '../../mcp/eras.ts';
import { META } from '../../mcp/vocabulary.ts';
import {
  agreeVersion,
  CLIENT_INFO,
  initializeParams,
  sharedCapabilities,
} from '../../upstream/eras/greetings.ts';

/** The sealed id travels in a header. */
const MAX_CAPABILITIES = 768;
const MAX_GREETING = 64 * 1024;
const MAX_INFO = 64;
const BASIC_CAPABILITIES = ['roots', 'sampling', 'elicitation'];
const PROBE = '~';

/** `declared` is from `declaredBy`. */
export const newClientSession = (declared: string) => `${randomUUID()} ${declared}`;

/** A session in which the gateway only reads a member's lists. It lives on one replica, for a moment. */
export const newProbeSession = (declared: string) => PROBE + newClientSession(declared);
export const isProbe = (session: string) => session.startsWith(PROBE);

export const keyOfSession = (session: string) => session.slice(0, session.indexOf(' '));
export const declaredIn = (session: string) => session.slice(session.indexOf(' ') + 1);

/** What a client says of itself, as JSON: the params of `initialize`, or in the modern era a request's `_meta`. */
export function declaredBy(context: RequestContext): string {
  const { message, session } = context;
  const params = message && message.bytes.length <= MAX_GREETING ? message.params : {};
  if (isStateless(context)) {
    return JSON.stringify({
      [META.protocolVersion]: STATELESS_VERSION,
      [META.clientCapabilities]: boundedCapabilities(valueAt(params, ['_meta', META.clientCapabilities])),
      [CLIENT_INFO]: boundedInfo(valueAt(params, ['_meta', CLIENT_INFO])),
    });
  }
  if (message?.method !== 'initialize')
    return session ? declaredIn(session.id) : JSON.stringify(initializeParams());
  return declaredAtInitialize(params, message.params.protocolVersion);
}

export function declaredAtInitialize(params: JsonObject, version = params.protocolVersion): string {
  return JSON.stringify({
    protocolVersion: agreeVersion(version),
    capabilities: boundedCapabilities(params.capabilities),
    clientInfo: boundedInfo(params.clientInfo),
  });
}

function boundedCapabilities(declared: Json | undefined): JsonObject {
  if (!isObject(declared)) return {};
  const all = { ...declared, experimental: undefined };
  if (JSON.stringify(all).length <= MAX_CAPABILITIES) return all;
  const basic = BASIC_CAPABILITIES.filter((name) => name in declared).map((name) => [name, {}] as const);
  return { ...Object.fromEntries(basic), ...sharedCapabilities(declared) };
}

function boundedInfo(info: Json | undefined): JsonObject {
  const textAt = (key: string) => {
    const value = valueAt(info, [key]);
    return typeof value === 'string' ? value.slice(0, MAX_INFO).toWellFormed() : 'unknown';
  };
  return { name: textAt('name'), version: textAt('version') };
}
