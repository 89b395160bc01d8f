/**
 * What is sent. A workload is a list of requests that are sent in rotation, each with what its answer must
 * be, and says which tokens go with them and whether each caller has a session.
 */
import { LEGACY, mergedTools, MODERN, RECEIPT, records, sentence, tools } from './catalogue.js';

/** Stands for the request's id, which is new each time and also varies the arguments. */
export const ID = '#id#';

export const DOMAIN = 'acme.test';

/** Shares no factor with the number of principals, so that each of them sends every variant. */
const VARIANTS = 7;

export const baseHeaders = {
  'content-type': 'application/json',
  accept: 'application/json, text/event-stream',
  'mcp-protocol-version': LEGACY,
};

const request = (method, params, expected, headers) => ({
  body: `{"jsonrpc":"2.0","id":${ID},${JSON.stringify({ method, params }).slice(1)}`,
  headers: { ...baseHeaders, ...headers },
  ...expected,
});

/** `outcome` says what the upstream and the audit trail must have seen of the request. */
const allowed = { outcome: 'call', status: 200, holds: RECEIPT };
const forbidden = { outcome: 'denial', status: 403, holds: 'policy_denied' };
const unauthorized = { outcome: 'none', status: 401, holds: '', withoutId: true };

const argumentsOf = (variant) => ({
  ref: `case-${ID}`,
  tenant: DOMAIN,
  query: sentence(variant, 2 + variant),
  limit: 5 + variant * 10,
  ...(variant % 2 && { filter: { status: ['open', 'waiting'], archived: false } }),
});

const variants = (make) => Array.from({ length: VARIANTS }, (_, variant) => make(variant));

const call = (name, args, expected = allowed) => request('tools/call', { name, arguments: args }, expected);
const callsOf = (name, expected) => variants((variant) => call(name, argumentsOf(variant), expected));

const envelope = {
  'io.modelcontextprotocol/protocolVersion': MODERN,
  'io.modelcontextprotocol/clientCapabilities': {},
  'io.modelcontextprotocol/clientInfo': { name: 'bench', version: '1.0.0' },
};

const statelessCall = (variant) =>
  request('tools/call', { name: 'get_case', arguments: argumentsOf(variant), _meta: envelope }, allowed, {
    'mcp-protocol-version': MODERN,
    'mcp-method': 'tools/call',
    'mcp-name': 'get_case',
  });

function listOf(listed, params = {}) {
  const names = listed.map(({ name }) => name);
  const expected = { outcome: 'none', status: 200, holds: '"tools":[', names };
  return { requests: [request('tools/list', params, expected)] };
}

export const small = { requests: callsOf('get_case') };
export const streamed = { requests: callsOf('stream_case') };
export const inSession = { ...small, sessions: true };
/** Over stdio, a session or a principal may cost a process. */
export const fewSessions = { ...inSession, callers: 8 };
export const stateless = { requests: variants(statelessCall) };
export const prompts = {
  requests: [request('prompts/get', { name: 'triage_case', arguments: { id: ID } }, allowed)],
};
/** No URI comes twice, so none is answered from a cache. */
export const resources = { requests: [request('resources/read', { uri: `case://${ID}` }, allowed)] };
export const newTokens = { ...small, tokens: 'fresh' };
export const badTokens = { requests: callsOf('get_case', unauthorized), tokens: 'forged' };
export const refused = { requests: callsOf('delete_case', forbidden) };
export const prefixed = { requests: callsOf('cases_get_case'), sessions: true };
/** The upstream answers these params with all 1,500 tools, for a proxy that only forwards. */
export const mergedList = listOf(mergedTools, { _meta: { list: 'merged' } });
export const wholeList = listOf(tools);
export const halfList = listOf(tools.filter(({ name }) => name.startsWith('read_')));

export const largeArguments = (bytes) => ({
  requests: [call('get_case', { ...argumentsOf(0), rows: records(bytes) })],
});

export const largeResults = (megabytes) => ({ requests: [call(`export_${megabytes}mb`, argumentsOf(0))] });

/** 31 requests, another count that shares no factor with the number of principals. */
export const mixed = {
  requests: [
    small,
    streamed,
    stateless,
    refused,
    halfList,
    largeArguments(8192),
    largeArguments(65_536),
  ].flatMap(({ requests }) => requests),
};
