import { z } from 'zod';
import { delay, integer, text } from '../../../core/options.ts';

/** YAML reads `8080` and `true` as other than text, but a program gets only text. */
const word = z
  .union(
    [z.string(), z.int().transform(String), z.boolean().transform(String)],
    'expected text; put it in quotes',
  )
  .refine((value) => !value.includes('\0'), 'must not hold a NUL character');

const processOptions = z.strictObject({
  per: z.enum(['principal', 'session', 'gateway']).default('principal').describe('Who shares one process.'),
  max: integer(1).default(64).describe('Processes at once, on each replica.'),
  idle: delay.prefault('10m').describe('A process that has had no call for this long is ended.'),
  startTimeout: delay.prefault('1m').describe('For a new process to give its first answer.'),
  root: text.default('./homes').describe("Holds each owner's lasting folders. It must be outside dataDir."),
  uid: integer(0, 2 ** 31 - 1)
    .optional()
    .describe('The user to run as. The gateway must be allowed to change user.'),
  gid: integer(0, 2 ** 31 - 1)
    .optional()
    .describe('Default: uid.'),
});

/** The part of an upstream's settings that says how to run it. */
export const commandShape = {
  command: z
    .array(word, 'expected a list such as [npx, -y, some-server], since no shell splits it')
    .refine(([program]) => program?.trim(), 'name a program')
    .optional()
    .describe(
      "In place of url: a server that speaks stdio. {dir} is the lasting folder of the process's owner.",
    ),
  env: z
    .record(z.string().regex(/^[^=\s\0]+$/, 'expected the name of a variable'), word)
    .optional()
    .describe("Variables for the command, which inherits almost none of the gateway's."),
  cwd: text.optional().describe("Where the command runs. Default: its owner's HOME."),
  process: processOptions.optional(),
};

export type ProcessOptions = z.output<typeof processOptions>;

export interface CommandOptions {
  readonly command: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string | undefined;
  readonly process: ProcessOptions;
}

/** An upstream's command with its defaults, if it is one. */
export function commandOf(given: z.output<z.ZodObject<typeof commandShape>>): CommandOptions | undefined {
  const { command, env = {}, cwd } = given;
  return command && { command, env, cwd, process: given.process ?? processOptions.parse({}) };
}
