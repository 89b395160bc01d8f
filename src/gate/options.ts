import { z } from 'zod';
import { delay, duration, httpUrl, integer, listOf, size, text } from '../core/options.ts';

/** `https://mcp.acme.com`, however its letters and its last slash were typed. */
export const origin = httpUrl
  .refine(
    (url) => new URL(url).href === `${new URL(url).origin}/`,
    'expected only a scheme, a host and a port',
  )
  .transform((url) => new URL(url).origin);

/** A browser's `Origin`, which for an extension or an editor has a scheme of its own. */
export const browserOrigin = z
  .union(
    [origin, text.regex(/^(?!https?:)[a-z][a-z\d+.-]*:\/\/[^\s/*]+$/i)],
    'expected an origin such as https://app.acme.com',
  )
  .refine((written) => !written.includes('*'), 'name each origin: wildcards are not taken');

export const routePath = text.regex(/^(\/[\w~-][\w.~-]*)+$/, 'expected a path such as /cases/mcp');

/** The part of an upstream's settings that says how callers meet it. */
export const routeShape = {
  path: z
    .union([routePath, z.literal(false)], 'expected a path such as /cases/mcp, or false')
    .optional()
    .describe('Default: /<name>/mcp. false: only through endpoints.'),
  audiences: listOf(text, 1).optional().describe("What a token's aud may be. Default: publicUrl and path."),
  refusals: z.enum(['http', 'in-band']).default('http').describe('in-band answers policy_denied with 200.'),
  onDrift: z
    .enum(['refuse', 'show-pinned'])
    .default('refuse')
    .describe('show-pinned keeps a reworded definition in use, as it was pinned.'),
  roots: z.boolean().default(false).describe("Whether a client's roots reach the server."),
};

export const limitOptions = z.strictObject({
  requestSize: size.prefault('4MiB'),
  answerSize: size.prefault('32MiB').describe('For one JSON answer or one event.'),
  depth: integer(8, 500).default(64).describe('Levels of nesting in a request.'),
  values: integer(100)
    .default(250_000)
    .describe('JSON values in a request, which cost memory that its size does not show.'),
  requestsPerMinute: integer(1).default(300_000).describe('Per principal and replica.'),
  requestsInFlight: integer(1).default(1000).describe('Per principal and replica.'),
  streams: integer(1).default(1000).describe('Open GET and listen streams, per principal and replica.'),
  memory: size.prefault('256MiB').describe('Requests and answers held at once, per principal and replica.'),
  totalMemory: size
    .optional()
    .describe("The same for all callers together. Default: a quarter of the process's memory limit."),
  denialsPerMinute: integer(1)
    .default(1000)
    .describe("Beyond this, a principal's denials are recorded as counts."),
  headersTimeout: delay.prefault('10s').describe("For a client's request line and headers."),
  requestTimeout: delay.prefault('30s').describe("For a client's whole request."),
  readTimeout: delay.prefault('60s').describe('For a client that has stopped reading its answer.'),
  upstreamTimeout: delay.prefault('5m').describe('For a whole JSON answer, or the start of a stream.'),
  callTimeout: delay.prefault('1h').describe('For an answer that is streamed.'),
  keepAlive: delay.prefault('15s').describe('A stream that is silent for this long gets a comment.'),
  shutdownDelay: duration.prefault('0s').describe('Service goes on for this long after readiness drops.'),
  shutdownTimeout: delay.prefault('25s').describe('For the calls in flight at shutdown.'),
});

export type RouteOptions = z.output<z.ZodObject<typeof routeShape>>;
export type Limits = z.output<typeof limitOptions>;
