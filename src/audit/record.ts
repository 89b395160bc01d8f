import type { AuditEntry, Outcome } from '../core/audit-entry.ts';
import { escapeUnits } from '../core/text/escape.ts';
import { isObject } from '../core/json.ts';
import type { Json } from '../core/json.ts';
import type { Mac } from '../core/mac.ts';

export const FORMAT_VERSION = 1;
export const MAC_PURPOSE = 'audit chain';

/** The end of a chain. Before the first record, `seq` is 0 and `mac` is empty. */
export interface Link {
  readonly chain: string;
  readonly seq: number;
  readonly mac: string;
}

/** One line of the trail, as `onAudit` receives it. */
export interface AuditRecord extends Omit<AuditEntry, 'arguments'>, Link {
  readonly v: number;
  readonly at: string;
  readonly arguments?: Json;
}

/** JSON allows these characters unescaped, but terminals and line splitters act on them. */
const UNSAFE = /[\u0080-\u009f\u2028\u2029]/g;
const MAC_MEMBER = ',"mac":"';

/** An entry before it has a time and a place in the chain. */
export interface Draft {
  readonly entry: AuditEntry;
  /** The entry's members as JSON text, all but the arguments. */
  readonly members: string;
}

export function draftOf(entry: AuditEntry, mask = (json: string) => json): Draft {
  const others = entry.arguments === undefined ? entry : { ...entry, arguments: undefined };
  return { entry, members: escapeUnsafe(mask(JSON.stringify(others))).slice(1, -1) };
}

/** Reuses the attempt's text. Quotes inside values are escaped, so only the event's own member is replaced. */
export function draftOutcome({ entry, members }: Draft, { event, reason, durationMs }: Outcome): Draft {
  return {
    entry: { event, callId: entry.callId },
    members:
      members.replace('"event":"attempt"', `"event":"${event}"`) +
      (reason === undefined ? '' : `,"reason":${escapeUnsafe(JSON.stringify(reason))}`) +
      (durationMs === undefined ? '' : `,"durationMs":${durationMs}`),
  };
}

/** The record that follows `previous`. Its MAC covers the previous MAC and the line up to its own. */
export function formatRecord(
  { entry, members }: Draft,
  at: string,
  previous: Link,
  macOf: Mac,
): Link & { line: string } {
  const { chain } = previous;
  const seq = previous.seq + 1;
  const args = entry.arguments === undefined ? '' : `,"arguments":${escapeUnsafe(entry.arguments)}`;
  const signed = `${previous.mac}{"v":${FORMAT_VERSION},"chain":"${chain}","seq":${seq},"at":"${at}",${members}${args}`;
  const mac = macOf(signed);
  return { chain, seq, mac, line: `${signed.slice(previous.mac.length)}${MAC_MEMBER}${mac}"}\n` };
}

export function isAuthentic(line: string, previousMac: string, macOf: Mac): boolean {
  const end = line.lastIndexOf(MAC_MEMBER);
  return line.slice(end) === `${MAC_MEMBER}${macOf(previousMac + line.slice(0, end))}"}`;
}

function escapeUnsafe(json: string): string {
  const isAscii = Buffer.byteLength(json) === json.length;
  return isAscii ? json : json.replace(UNSAFE, escapeUnits);
}

export function parseRecord(line: string): AuditRecord | undefined {
  try {
    const record: unknown = JSON.parse(line);
    const linked = isObject(record) && typeof record.chain === 'string' && typeof record.mac === 'string';
    return linked && Number.isSafeInteger(record.seq) ? (record as unknown as AuditRecord) : undefined;
  } catch {
    return undefined;
  }
}
