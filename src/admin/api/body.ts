import { isUtf8 } from 'node:buffer';
import type { FastifyRequest } from 'fastify';
import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import { exactValue, parseJson } from '../../mcp/json/read.ts';
import { Failure } from '../failure.ts';

export const MAX_BODY = 256 * 1024;
const MAX_DEPTH = 64;

const FAULTS = {
  'not JSON': 'the body is not JSON in UTF-8.',
  'too deep': `the body is nested more than ${MAX_DEPTH} levels deep.`,
  'too many values': 'the body has too many values.',
  'repeated key': 'the body repeats a key.',
};

/** Reads a body as strictly as an MCP message. An absent body counts as `{}`, except in a PUT, which stores it. */
export function readBody({ body, method, mediaType }: FastifyRequest): JsonObject | Failure {
  if (!Buffer.isBuffer(body) || body.length === 0)
    return method === 'PUT' ? new Failure('parse_error', 'the body is empty.') : {};
  if (mediaType !== 'application/json')
    return new Failure('unsupported_media_type', 'send the body as application/json.');
  const text = new TextDecoder().decode(body);
  const parsed = isUtf8(body) ? parseJson(text, MAX_DEPTH) : 'not JSON';
  if (typeof parsed === 'string') return new Failure('parse_error', FAULTS[parsed]);
  const value = exactValue(text, parsed);
  return isObject(value) ? value : new Failure('invalid_params', 'the body must be a JSON object.');
}
