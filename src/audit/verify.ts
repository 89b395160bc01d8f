import type { Keyring } from '../core/keyring.ts';
import { linesOf } from './files.ts';
import { macWith } from '../core/mac.ts';
import type { Mac } from '../core/mac.ts';
import { FORMAT_VERSION, isAuthentic, MAC_PURPOSE, parseRecord } from './record.ts';
import type { AuditRecord, Link } from './record.ts';

export interface ChainFault {
  readonly file: string;
  readonly line: number;
  readonly message: string;
}

export interface Verification {
  readonly records: number;
  /** The last record of each chain. If it is kept elsewhere, it later reveals a cut tail. */
  readonly chains: readonly Link[];
  /** The first `MAX_FINDINGS`. */
  readonly findings: readonly ChainFault[];
}

export interface VerifyOptions {
  /** Lets a chain start anywhere, as when early files were archived. Its first record is then taken on trust. */
  readonly partial?: boolean | undefined;
  /** Records that are known to have been written. */
  readonly anchors?: readonly Link[];
  readonly onFile?: (path: string) => void;
}

export const MAX_FINDINGS = 100;
const NOT_A_RECORD = 'this line is not an audit record';

/** Checks the files in order, one line at a time. */
export async function verifyTrail(
  paths: readonly string[],
  keyring: Keyring,
  options: VerifyOptions = {},
): Promise<Verification> {
  const { partial = false, anchors = [], onFile } = options;
  const macs = keyring.keys(MAC_PURPOSE).map(macWith);
  const ends = new Map<string, Link>();
  const findings: ChainFault[] = [];
  let place = { file: '', line: 0 };
  let records = 0;
  const report = (message: string | undefined) => {
    if (message && findings.length < MAX_FINDINGS) findings.push({ ...place, message });
  };

  for (const file of paths) {
    onFile?.(file);
    place = { file, line: 0 };
    const lines = linesOf(file);
    let unreadable = false;
    for await (const line of lines) {
      if (unreadable) report(NOT_A_RECORD);
      place.line++;
      const record = parseRecord(line);
      unreadable = !record;
      if (!record) continue;
      const { chain, seq, mac } = record;
      const previous = ends.get(chain);
      if (previous || seq === 1 || !partial)
        report(faultOf(record, line, previous ?? { chain, seq: 0, mac: '' }, macs));
      if (anchors.some((each) => each.chain === chain && each.seq === seq && each.mac !== mac)) {
        report(`record ${seq} is not the one that was noted for this place`);
      }
      ends.set(chain, { chain, seq, mac });
      records++;
    }
    // Half a line is a write under way, or one that a crash ended. A cut shows against the next file or an anchor.
    if (unreadable && !lines.unfinished) report(NOT_A_RECORD);
  }
  for (const { chain, seq } of anchors) {
    const reached = ends.get(chain)?.seq ?? 0;
    if (reached < seq)
      report(`chain ${chain} ends at record ${reached}, but had reached ${seq}: its tail is missing`);
  }
  return { records, chains: [...ends.values()], findings };
}

function faultOf(
  { v, seq }: AuditRecord,
  line: string,
  previous: Link,
  macs: readonly Mac[],
): string | undefined {
  const expected = previous.seq + 1;
  if (v !== FORMAT_VERSION) return `record ${seq} has a format that this release does not know`;
  if (seq < expected) return `record ${seq} is repeated or out of order: it follows record ${previous.seq}`;
  if (seq > expected) {
    return `${seq === expected + 1 ? `record ${expected} is` : `records ${expected} to ${seq - 1} are`} missing or moved`;
  }
  if (macs.some((macOf) => isAuthentic(line, previous.mac, macOf))) return undefined;
  return `record ${seq} was changed, or was written with a secret that the config no longer lists`;
}
