import { z } from 'zod';
import { listOf, scope, text } from '../core/options.ts';
import { routePath, routeShape } from '../gate/options.ts';

export const endpointOptions = z.strictObject({
  path: routePath.optional().describe('Default: /<name>/mcp.'),
  upstreams: listOf(text, 1, /,/).optional().describe('Its members. Absent: every upstream.'),
  audiences: routeShape.audiences,
  scopes: listOf(scope).default([]).describe("OAuth scopes that every request needs, beside a member's own."),
  refusals: routeShape.refusals,
});

/** The part of an upstream's settings that says how it appears in endpoints. */
export const memberShape = {
  prefix: z
    .string()
    .trim()
    .regex(/^[\w-]*$/, 'a prefix has only letters, digits, - and _')
    .optional()
    .describe("Goes before its tools' and prompts' names in endpoints. Default: <name>_."),
};

export type EndpointOptions = z.output<typeof endpointOptions>;
