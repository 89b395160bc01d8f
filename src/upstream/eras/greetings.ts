import { MINUTE } from '../../core/clock.ts';
import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { invalidAnswer, Refusal } from '../../core/refusal.ts';
import { APPS_EXTENSION } from '../../mcp/apps.ts';
import { STATELESS_VERSION, VERSIONS } from '../../mcp/eras.ts';
import { SKILLS_EXTENSION } from '../../mcp/skills.ts';
import { META } from '../../mcp/vocabulary.ts';
import { valueOfHeader } from '../transports/answer-writer.ts';
import { ask, posting } from '../transports/ask.ts';
import { encode } from '../transports/envelope.ts';
import type { Envelope } from '../transports/envelope.ts';
import type { SendContext, Transport } from '../transports/transport.ts';

/** Versioning, "Terminology": legacy revisions open with `initialize`, and in modern ones each request stands alone. */
export type Era = 'legacy' | 'modern';

export const CLIENT_INFO = 'io.modelcontextprotocol/clientInfo';
export const SERVER_INFO = 'io.modelcontextprotocol/serverInfo';
export const INITIALIZED = encode({ method: 'notifications/initialized' });
const LAST_LEGACY_VERSION = '2025-11-25';
const GATEWAY = { name: 'gatehouse', version: '1' };
/** These extensions mean the same in both eras. */
const SHARED_EXTENSIONS = [APPS_EXTENSION, SKILLS_EXTENSION];
/** What a client declares may travel in a session id, and so in a header. */
const MAX_DECLARED = 512;
/** A command may have to be downloaded first. */
const GREETING_TIMEOUT = 5 * MINUTE;
/** A greeting is parsed in one step, and may be kept for each client. */
const MAX_GREETING = 2 ** 20;

/** Sends `initialize` or `server/discover`. */
export async function askGreeting(transport: Transport, request: Buffer, context: SendContext) {
  const answer = await ask(transport, posting(request), context, GREETING_TIMEOUT);
  const isHuge = !(answer instanceof Refusal) && (answer.body?.length ?? 0) > MAX_GREETING;
  return isHuge ? invalidAnswer('to the greeting is too large') : answer;
}

export const eraOf = ({ headers }: SendContext): Era =>
  valueOfHeader(headers, 'mcp-protocol-version') === STATELESS_VERSION ? 'modern' : 'legacy';

export const initializeParams = (capabilities: JsonObject = {}): JsonObject => ({
  protocolVersion: LAST_LEGACY_VERSION,
  capabilities,
  clientInfo: GATEWAY,
});

/** What every modern request carries in `_meta`. */
export const modernMeta = (capabilities: JsonObject = {}): JsonObject => ({
  [META.protocolVersion]: STATELESS_VERSION,
  [META.clientCapabilities]: capabilities,
  [CLIENT_INFO]: GATEWAY,
});

export const discoverParams = (capabilities?: JsonObject): JsonObject => ({
  _meta: modernMeta(capabilities),
});

export function isDiscovery(answer: Envelope): boolean {
  const versions = answer.get('result', 'supportedVersions');
  return Array.isArray(versions) && versions.includes(STATELESS_VERSION);
}

/** The legacy revision that a client is told: the one that it asks for, unless the server's is older. */
export function agreeVersion(requested: Json | undefined, offered: Json = LAST_LEGACY_VERSION): Json {
  const isKnown = typeof requested === 'string' && VERSIONS.has(requested);
  return isKnown && typeof offered === 'string' && requested < offered ? requested : offered;
}

/** Those of a client's capabilities that hold for a server of the other era. */
export function sharedCapabilities(declared: Json | undefined): JsonObject {
  const all = isObject(declared) && isObject(declared.extensions) ? declared.extensions : {};
  const shared = SHARED_EXTENSIONS.filter((name) => isObject(all[name]));
  const extensions = Object.fromEntries(shared.map((name) => [name, all[name]]));
  return shared.length > 0 && JSON.stringify(extensions).length <= MAX_DECLARED ? { extensions } : {};
}
