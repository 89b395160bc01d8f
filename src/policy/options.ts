import { z } from 'zod';
import { SECOND } from '../core/clock.ts';
import { auditArguments, claimValue, delay, integer, listOf, scope, text, until } from '../core/options.ts';
import { URI_SEPARATOR } from '../mcp/uri.ts';

const some = listOf(text, 1, /,/);
/** A list of tools, permissions, marks or arguments. These hardly ever hold a space, so one means a lost comma. */
const words = (minimum = 0) => listOf(text, minimum, /[,\s]/);
const hasKeys = (object: object) => Object.keys(object).length > 0;

const matchShape = {
  issuer: some.optional(),
  sub: some.optional(),
  email: listOf(
    text.regex(/^[^\s*,]+@[^\s@*,]+$/, 'expected one address; for a whole company use domain'),
    1,
  ).optional(),
  domain: listOf(text.regex(/^[^\s@*,]+$/, 'expected one domain, such as acme.com'), 1).optional(),
  client: some.optional(),
  tokenId: some.optional().describe('One token, by the tokenId that the audit trail shows.'),
  claim: z.record(text, listOf(claimValue, 1)).refine(hasKeys, 'name at least one claim').optional(),
};

const matchOf = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z
    .strictObject(shape)
    .refine(hasKeys, `name at least one of ${Object.keys(shape).join(', ')}`)
    .describe('Every field that is given must hold. A list means any of.');

export const matchOptions = matchOf(matchShape);
/** Rules give the roles, so only guards and controls can match by them. */
const guardMatch = matchOf({ ...matchShape, role: some.optional() });

export const ruleOptions = z
  .strictObject({
    match: matchOptions,
    role: some.optional(),
    deny: z.literal(true, 'write deny: true, or leave deny out of a rule that grants').optional(),
    until: until.optional().describe('The grant ends after this date (UTC), or at this time.'),
  })
  .refine((rule) => !rule.deny || rule.until === undefined, {
    path: ['until'],
    error: 'only a rule that grants can have an until',
  })
  .refine((rule) => !rule.role !== !rule.deny, 'a rule has either role or deny: true');

const message = text
  .max(500)
  .optional()
  .describe('Tells an agent that breaks the condition what would pass.');

const entry = z.strictObject({
  permission: text.describe('What a caller must hold to see and use this.'),
  scopes: listOf(scope).default([]).describe('OAuth scopes that a call needs. Listings ignore them.'),
  when: text.optional().describe('A CEL condition over args, principal and marks that a call must meet.'),
  message,
  allowArgs: words().optional().describe('Any other argument refuses the call.'),
  marks: words().default([]).describe('Marks that a call sets on its principal.'),
  refuseAfter: words().default([]).describe('Refused while the principal carries one of these marks.'),
  approval: z
    .union(
      [z.boolean(), text.refine((source) => !/^(yes|no|on|off)$/i.test(source), 'write true or false')],
      'expected true, false or a condition',
    )
    .default(false)
    .describe('true, or a CEL condition that holds a call.'),
  approvers: words(1)
    .optional()
    .describe('Permissions that may decide a held call, and self for its caller.'),
  audit: text.optional().describe('Names the resource in the audit record, as in case:{id}.'),
  auditArguments: auditArguments.optional(),
  as: text
    .regex(/^[\w-]+$/, 'a name has only letters, digits, - and _')
    .optional()
    .describe('Its name in endpoints, after the prefix.'),
  description: text.optional().describe("Shown in endpoints in place of the server's."),
});

export const entryShape = entry.shape;
const plainEntry = entry.parse({ permission: '*' });
const hidden = z.boolean().pipe(z.literal(false, 'write a permission to open this, or false to hide it'));
export const entryOptions = z.union([
  entry,
  hidden.describe('Hidden on purpose, whatever other entries say.'),
  text.transform((permission) => ({ ...plainEntry, permission })),
]);

/** The part of an upstream's settings that declares its capabilities. */
export const capabilityShape = {
  scopes: listOf(scope).default([]).describe('OAuth scopes that every request needs.'),
  tools: z.record(text, entryOptions).default({}).describe('By name, or by a pattern with *.'),
  prompts: z.record(text, entryOptions).default({}).describe('By name, or by a pattern with *.'),
  resources: z.record(text, entryOptions).default({}).describe('By URI. {x} is one segment, {+x} the rest.'),
};

const window = delay.refine((ms) => ms >= SECOND, 'a window lasts at least 1s');

const budget = z.strictObject({
  calls: integer(0),
  per: z.union([z.literal('session'), window], 'expected session, or a duration such as 1h'),
  tools: words(1).optional().describe('Absent: tool calls, prompts and resource reads all count.'),
});

const scan = z
  .strictObject({
    find: words(1).describe('secrets, cards, or names from detectors.'),
    in: z.enum(['results', 'arguments']).default('results'),
    // oxlint-disable-next-line unicorn/no-thenable -- a key of the config, which is never a function
    then: z
      .enum(['redact', 'refuse', 'record'])
      .optional()
      .describe('Default: redact results, refuse arguments.'),
    tools: words(1).optional().describe('Absent: tool calls, prompts and resource reads.'),
    marks: words().default([]).describe('Marks that a finding sets on its principal.'),
  })
  .refine((rule) => rule.in === 'results' || rule.then !== 'redact', {
    path: ['then'],
    error: 'arguments are never rewritten; write refuse or record',
  });

const detectorName = z
  .string()
  .regex(/^[A-Za-z][\w-]{0,39}$/, 'a detector is named with up to 40 letters, digits, - and _');

const uris = listOf(text, 0, URI_SEPARATOR);
const CLOSES =
  'With any allow list, the tools, prompts and resources that no allow list names are taken away.';

export const guardOptions = z.strictObject({
  name: text.max(200).optional(),
  mode: z.enum(['enforce', 'observe']).optional().describe('observe only records what the guard would do.'),
  match: guardMatch.optional().describe('Absent: everyone.'),
  upstreams: some.optional().describe('Absent: all of them.'),
  allowTools: words().optional().describe(CLOSES),
  allowPrompts: words().optional().describe(CLOSES),
  allowResources: uris.optional().describe(CLOSES),
  denyTools: words().default([]),
  denyPrompts: words().default([]),
  denyResources: uris.default([]),
  requireApproval: words().default([]),
  approvers: words(1).optional(),
  conditions: z.array(z.strictObject({ tools: words(1).optional(), when: text, message })).default([]),
  budgets: z.array(budget).default([]),
  scan: z.array(scan).optional().describe('What to look for in results and arguments.'),
});

/** A guard that an operator stores at run time. */
export const controlOptions = guardOptions
  .extend({
    paused: z.boolean().default(false),
    stopped: z.boolean().default(false),
    deny: z.boolean().default(false),
  })
  .refine(({ mode }) => mode !== 'observe', {
    path: ['mode'],
    error: 'a control cannot observe; use a guard',
  })
  .refine(({ deny, match }) => !deny || match, {
    path: ['deny'],
    error: 'a control that denies needs a match, or nobody could remove it',
  })
  .refine(({ deny, upstreams }) => !deny || !upstreams, {
    path: ['upstreams'],
    error: 'a control that denies holds everywhere; for some upstreams, use stopped',
  });

export const policyShape = {
  roles: z.record(text, words()).describe('The permissions of each role. * is all of them.'),
  rules: z
    .array(ruleOptions)
    .default([])
    .describe('Who gets which role. Grants add up; one matching deny empties them.'),
  detectors: z
    .record(
      detectorName,
      z.strictObject({ pattern: z.string().min(1).describe('A regular expression, in RE2 syntax.') }),
    )
    .optional()
    .describe("Further things that a guard's scan can find."),
  guards: z.array(guardOptions).default([]).describe('Limits on agents. Guards only ever narrow.'),
};

export type MatchOptions = z.output<typeof guardMatch>;
export type RuleOptions = z.output<typeof ruleOptions>;
export type EntryOptions = z.output<typeof entry>;
export type GuardInput = z.input<typeof guardOptions>;
export type GuardOptions = z.output<typeof guardOptions>;
export type ControlOptions = z.output<typeof controlOptions>;
export type CapabilityOptions = z.output<z.ZodObject<typeof capabilityShape>>;

export interface PolicyOptions extends z.output<z.ZodObject<typeof policyShape>> {
  readonly issuers: readonly { readonly issuer: string; readonly samePeopleAs?: string | undefined }[];
  readonly keys?: Readonly<Record<string, { role: string[]; upstreams?: string[] | undefined }>> | undefined;
  readonly upstreams: Readonly<Record<string, CapabilityOptions>>;
  readonly endpoints?:
    | Readonly<Record<string, { upstreams?: string[] | undefined; scopes: string[] }>>
    | undefined;
  /** Without the admin API nobody can approve. */
  readonly admin?: object | undefined;
}
