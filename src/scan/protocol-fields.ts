import { META } from '../mcp/vocabulary.ts';
import { pathOf } from './find.ts';
import type { JsonScalar } from './find.ts';

const TASK_FIELDS = [
  'taskId',
  'ttl',
  'ttlMs',
  'pollInterval',
  'pollIntervalMs',
  'createdAt',
  'lastUpdatedAt',
];
const META_FIELDS = ['progressToken', `${META.relatedTask}>taskId`, META.subscriptionId].map(
  (key) => `_meta>${key}`,
);
const under = (parents: readonly string[], keys: readonly string[]) =>
  parents.flatMap((parent) => keys.map((key) => `${parent}>${key}`));

/** Clients hand these back or compute with them, and show none to a model. `*` is an array's item. */
const HANDLES = new Set([
  'jsonrpc',
  'id',
  'method',
  'error>code',
  'result>nextCursor',
  ...under(['params'], ['progressToken', 'progress', 'total', 'requestId', 'elicitationId']),
  ...under(['result', 'params'], ['requestState', ...META_FIELDS]),
  ...under(['result', 'result>task', 'params'], TASK_FIELDS),
]);

const BINARY = new Set([
  ...under(
    ['result>content>*', 'result>result>content>*', 'result>messages>*>content'],
    ['data', 'resource>blob'],
  ),
  'result>contents>*>blob',
]);
const BASE64 = /^(?:[A-Za-z\d+]|\\?\/){200}/;
const DEEPEST = 6;

/** Whether a scalar of a message is a handle of the protocol or the base64 of a file, which scans leave alone. */
export function isProtocolField(bytes: Buffer, scalar: JsonScalar): boolean {
  const keys = scalar.is === 'key' ? undefined : pathOf(bytes, scalar, DEEPEST);
  const path = keys?.map((key) => (key === undefined ? '*' : key.replaceAll(/[>*]/g, '?'))).join('>') ?? '';
  const head = () => bytes.toString('latin1', scalar.start, Math.min(scalar.end, scalar.start + 400));
  return HANDLES.has(path) || (BINARY.has(path) && BASE64.test(head()));
}
