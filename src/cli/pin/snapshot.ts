import { randomUUID } from 'node:crypto';
import type { Pinned } from '../../config/lock.ts';
import { categoryOf } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { Keyring } from '../../core/keyring.ts';
import { describeError } from '../../core/log.ts';
import { joinCatalogues, listAsEachHost, ListingRedirected, ListingRefused } from '../../upstream/listing.ts';
import type { Catalogue, Listed } from '../../upstream/listing.ts';
import type { ServerOptions } from '../../upstream/options.ts';
import { digestOf, isPinnable, keyOf } from '../../upstream/pinning/digest.ts';
import { locationOf } from '../../upstream/transports/server-link.ts';
import { Upstream } from '../../upstream/upstream.ts';
import { NO_LOG, plural, showProgress } from '../terminal.ts';
import { withToken } from './connection.ts';
import { signInAt } from './sign-in.ts';

/** What a server offers now, with each variant once. */
export interface Snapshot extends Pinned {
  /** Names with definitions that disagree in one listing. Nobody can tell which one a call would reach, so they are left out. */
  readonly ambiguous: readonly Capability[];
}

interface SnapshotOptions {
  readonly publicUrl: string;
  readonly folder: string;
  /** The keyring is needed only for an upstream that is sent the signed principal. */
  readonly keyring?: Keyring | undefined;
  /** Advice on how to give the running command a credential. */
  readonly credentialHint: string;
  /** The URIs of skills that the server may have without listing them. */
  readonly skills?: readonly string[];
  /** Whether to sign the operator in at a server that takes only linked accounts. */
  readonly signIn?: boolean | undefined;
}

const MAX_ERROR_LENGTH = 300;

/** A listing that failed, with advice on a second line. */
export class SnapshotFailed extends Error {
  readonly redirect: ListingRedirected | undefined;

  constructor(message: string, redirect: ListingRedirected | undefined) {
    super(message);
    this.redirect = redirect;
  }
}

export async function takeSnapshot(
  name: string,
  options: ServerOptions,
  setting: SnapshotOptions,
): Promise<Snapshot> {
  const { publicUrl, folder, keyring = new Keyring([randomUUID()]), credentialHint, skills = [] } = setting;
  const upstream = new Upstream(name, options, { publicUrl, folder, keyring, clock: Date.now, log: NO_LOG });
  const { lister, linkTarget } = upstream;
  if (!lister && linkTarget && setting.signIn) {
    await upstream.close();
    await using operator = await signInAt(linkTarget, publicUrl).catch((error: unknown) => {
      throw new SnapshotFailed(`Cannot sign in at ${name}: ${describeError(error)}.`, undefined);
    });
    return await takeSnapshot(name, withToken(options, operator.token), setting);
  }
  try {
    if (!lister) throw new Error('the gateway has no credential of its own for it');
    showProgress(`Listing ${name}`);
    const onProgress = (count: number) => showProgress(`Listing ${name}: ${plural(count, 'definition')}`);
    return snapshotOf(await listAsEachHost(lister, { onProgress, skills }));
  } catch (error) {
    const where = `${name} ${locationOf(options)}`;
    // What a command wrote to stderr is kept on its own lines.
    if (options.url === undefined)
      throw new SnapshotFailed(`Cannot list ${name}: ${describeError(rootOf(error))}`, undefined);
    const locked = !lister || (error instanceof ListingRefused && [401, 403].includes(error.status));
    const why = oneLine(describeError(rootOf(error)));
    const redirect = error instanceof ListingRedirected ? error : undefined;
    const check = redirect
      ? 'Redirects are not followed, so give the final URL.'
      : 'Check that the server is running, and that this is its Streamable HTTP endpoint.';
    throw new SnapshotFailed(
      `Cannot list ${where}${new URL(options.url).pathname}: ${why}.\n${locked ? credentialHint : check}`,
      redirect,
    );
  } finally {
    showProgress('');
    await upstream.close();
  }
}

/** The client wraps a failed connection in several errors that only repeat each other. */
const rootOf = (error: unknown): unknown =>
  error instanceof Error && error.cause instanceof Error ? rootOf(error.cause) : error;

const oneLine = (text: string) => text.slice(0, MAX_ERROR_LENGTH).replaceAll(/\s+/g, ' ').replace(/\.$/, '');

/** Equal for two entries that the lock would hold as one. */
const variantOf = ({ capability, definition }: Listed) =>
  `${isPinnable(capability) && digestOf(definition)} ${keyOf(capability)}`;

/** Each variant once, in the place where it first occurs. */
export const distinctVariants = (all: readonly Listed[]) =>
  [...Map.groupBy(all, variantOf).values()].flatMap((same) => same.slice(0, 1));

function snapshotOf(listings: readonly Catalogue[]): Snapshot {
  const ambiguous = new Map<string, Capability>();
  for (const { definitions } of listings) {
    const byName = Map.groupBy(distinctVariants(definitions), ({ capability }) => keyOf(capability));
    for (const [key, [, second]] of byName) if (second) ambiguous.set(key, second.capability);
  }
  const { instructions, definitions } = joinCatalogues(listings);
  return {
    instructions,
    definitions: distinctVariants(definitions).filter(({ capability }) => !ambiguous.has(keyOf(capability))),
    ambiguous: [...ambiguous.values()],
  };
}

/** A summary such as `13 tools, 4 prompts, 2 templates`. */
export function summaryOf({ definitions, instructions }: Pinned): string {
  const pins = definitions.map(({ capability }) => capability).filter(isPinnable);
  const names = [...new Map(pins.map((each) => [keyOf(each), each])).values()];
  const { tool = [], prompt = [], template = [], skill = [] } = Object.groupBy(names, categoryOf);
  const counts = [
    ...Object.entries({ tool, prompt, template }).map(([noun, all]) => plural(all.length, noun)),
    ...(skill.length > 0 ? [plural(skill.length, 'skill')] : []),
    ...(pins.length > names.length ? [plural(pins.length - names.length, 'further variant')] : []),
  ];
  return counts.join(', ') + (instructions.length > 0 ? ' and the instructions' : '');
}
