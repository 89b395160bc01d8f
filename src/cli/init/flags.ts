import { InvalidArgumentError } from 'commander';
import type { z } from 'zod';
import { interpolate } from '../../config/interpolate.ts';
import { upstreamName } from '../../config/schema.ts';
import { validate } from '../../config/zod-problems.ts';
import { httpUrl, text } from '../../core/options.ts';
import { matchOptions } from '../../policy/options.ts';

const VARIABLE = /^[A-Za-z_]\w*$/;
const SECRET_PARAMETER = /key|token|secret|sig|pass|auth|cred|code/i;

/** Validates a flag with the schema of the config key that it becomes. */
export const flag =
  <Schema extends z.ZodType>(schema: Schema) =>
  (written: unknown): z.output<Schema> => {
    const { data, problems } = validate(schema, written);
    if (data === undefined) throw new InvalidArgumentError(`It is refused: ${problems[0]?.message}.`);
    return data;
  };

/** A list flag, which may be repeated or hold commas. */
export const matchFlag =
  (field: 'domain' | 'email') =>
  (written: string, earlier: string[] = []): string[] => [
    ...earlier,
    ...(flag(matchOptions)({ [field]: written.split(',') })[field] ?? []),
  ];

/** A repeated flag. A group's name may hold commas, as an LDAP name does. */
export const groupFlag = (written: string, earlier: string[] = []) => [...earlier, flag(text)(written)];

export function headerEnvFlag(written: string, earlier: [string, string][] = []): [string, string][] {
  const [header = '', ...variable] = written.split('=');
  return [...earlier, [header.trim(), variable.join('=').trim()]];
}

/** Variable names are checked outside Commander, which would print a secret that was typed in place of one. */
export function checkVariable(name: string, flagName: string): string | undefined {
  if (VARIABLE.test(name) && process.env[name]?.trim()) return undefined;
  return `${flagName} takes the name of an environment variable that is set, not its value`;
}

/** The URL to dial, or what is wrong with it. Only what was typed goes into the file. */
export function resolveUpstream(written: string, folder: string): { url: string } | { fault: string } {
  const { value, problems } = interpolate(written, folder);
  const { data: url, problems: invalid } = validate(httpUrl, value);
  const [problem] = [...problems, ...invalid];
  if (problem || url === undefined) return { fault: `--upstream: ${problem?.message}` };
  const typed = [...new URLSearchParams(/\?(.*)/.exec(written)?.[1])];
  if (typed.some(([name, given]) => SECRET_PARAMETER.test(name) && !given.startsWith('${'))) {
    const fix = "Put the URL in a variable, and give --upstream '${UPSTREAM_URL}' with the quotes";
    return { fault: `the URL seems to hold a secret, which does not belong in the file. ${fix}` };
  }
  return { url };
}

/**
 * The URL as it was typed, with the path that the server redirects it to. `undefined` unless the redirect keeps the
 * method (RFC 9110 section 15.4) and the origin, and the path was typed out, so that no variable's value is written.
 */
export function redirectedUrl(
  written: string,
  { status, target }: { status: number; target: URL },
): string | undefined {
  const [address = '', query = ''] = written.split(/(\?.*)/s);
  const follows =
    [307, 308].includes(status) && !address.includes('${') && URL.parse(address)?.origin === target.origin;
  return follows ? target.origin + target.pathname + query : undefined;
}

/** An upstream's default name: `cases` for `cases.internal` and for `mcp.cases.com`. */
export function nameFor(url: string): string {
  const label = new URL(url).hostname.split('.').find((each) => !/^(mcp|api|www)$/.test(each)) ?? '';
  return /^(?!localhost$)[a-z]/.test(label) && upstreamName.safeParse(label).success ? label : 'server';
}
