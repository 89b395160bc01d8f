import { randomUUID } from 'node:crypto';
import type { Pinned } from '../../config/lock.ts';
import { KINDS } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { Keyring } from '../../core/keyring.ts';
import { describeError } from '../../core/log.ts';
import { ListingRefused, listUpstream } from '../../upstream/listing.ts';
import type { Listing } from '../../upstream/listing.ts';
import type { ConnectionOptions } from '../../upstream/options.ts';
import { digestOf, isPinnable, keyOf } from '../../upstream/pinning/digest.ts';
import { Upstream } from '../../upstream/upstream.ts';
import { NO_LOG, plural, showProgress } from '../terminal.ts';

/** What a server offers now, with one definition to a name. */
export interface Snapshot extends Pinned {
  /** Names with definitions that disagree. Nobody can tell which one a call would reach, so they are left out. */
  readonly ambiguous: readonly Capability[];
}

interface SnapshotOptions {
  readonly publicUrl: string;
  readonly folder: string;
  /** The keyring is needed only for an upstream that is sent the signed principal. */
  readonly keyring?: Keyring | undefined;
  /** Advice on how to give the running command a credential. */
  readonly credentialHint: string;
}

const MAX_ERROR_LENGTH = 300;

export const identityOf = (capability: Capability) => `${capability.template === true} ${keyOf(capability)}`;

export async function takeSnapshot(
  name: string,
  options: ConnectionOptions,
  setting: SnapshotOptions,
): Promise<Snapshot> {
  const { publicUrl, folder, keyring = new Keyring([randomUUID()]), credentialHint } = setting;
  const upstream = new Upstream(name, options, { publicUrl, folder, keyring, clock: Date.now, log: NO_LOG });
  const { lister } = upstream;
  try {
    if (!lister) throw new Error('the gateway has no credential of its own for it');
    showProgress(`Listing ${name}`);
    const onProgress = (count: number) => showProgress(`Listing ${name}: ${plural(count, 'definition')}`);
    return snapshotOf(await listUpstream(lister, { onProgress }));
  } catch (error) {
    const { origin, pathname } = new URL(options.url);
    const locked = !lister || (error instanceof ListingRefused && [401, 403].includes(error.status));
    const why = oneLine(describeError(rootOf(error)));
    const hint = locked
      ? credentialHint
      : 'Check that the server is running, and that this is its Streamable HTTP endpoint.';
    // oxlint-disable-next-line preserve-caught-error -- the cause is in the message, and would be printed twice
    throw new Error(`Cannot list ${name} at ${origin}${pathname}: ${why}.\n${hint}`);
  } finally {
    showProgress('');
    await upstream.close();
  }
}

/** The client wraps a failed connection in several errors that only repeat each other. */
const rootOf = (error: unknown): unknown =>
  error instanceof Error && error.cause instanceof Error ? rootOf(error.cause) : error;

const oneLine = (text: string) => text.slice(0, MAX_ERROR_LENGTH).replaceAll(/\s+/g, ' ').replace(/\.$/, '');

function snapshotOf({ instructions, definitions }: Listing): Snapshot {
  const groups = [...Map.groupBy(definitions, ({ capability }) => identityOf(capability)).values()];
  const { agreed = [], ambiguous = [] } = Object.groupBy(groups, (group) => {
    const digests = group.map(({ capability, definition }) => isPinnable(capability) && digestOf(definition));
    return new Set(digests).size > 1 ? 'ambiguous' : 'agreed';
  });
  return {
    instructions: instructions || undefined,
    definitions: agreed.flatMap((group) => group.slice(0, 1)),
    ambiguous: ambiguous.flatMap(([first]) => first?.capability ?? []),
  };
}

/** A summary such as `13 tools, 4 prompts, 2 templates`. */
export function summaryOf({ definitions, instructions }: Pinned): string {
  const pinned = definitions.map(({ capability }) => capability).filter(isPinnable);
  const counts = KINDS.map((kind) =>
    plural(pinned.filter((each) => each.kind === kind).length, kind === 'resource' ? 'template' : kind),
  );
  return counts.join(', ') + (instructions ? ' and the instructions' : '');
}
