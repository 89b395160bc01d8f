import { hash, randomUUID } from 'node:crypto';
import { keyPer } from '../core/collections/key-per.ts';
import { principalKey } from '../core/principal.ts';
import type { Actor } from '../core/principal.ts';

const TIME_DIGITS = 9;

/** A digest that represents any text in a key: short, of one length, and free of separators. */
export function fingerprint(...parts: readonly (string | number | undefined)[]): string {
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 27);
}

/** A time as text that sorts as the time does. */
export function timeKey(time: number): string {
  return Math.max(0, Math.floor(time)).toString(36).padStart(TIME_DIGITS, '0');
}

/** The time with which an id or a `timeKey` begins. */
export function timeOf(key: string): number {
  return Number.parseInt(key.slice(0, TIME_DIGITS), 36);
}

let sequence = 0;

/** A unique id. Ids sort by time, and those of one process and millisecond in the order of their creation. */
export function newId(now: number): string {
  sequence = (sequence + 1) % 36 ** 4;
  return timeKey(now) + sequence.toString(36).padStart(4, '0') + randomUUID().slice(-12);
}

/** Ids come back from operators, and only well-formed ones may become part of a key. */
export function isId(text: string): boolean {
  return /^[\w./-]{1,200}$/.test(text);
}

export const principalId = keyPer((actor: Actor) => fingerprint(principalKey(actor)));

const callerIds = keyPer((_actor: Actor) => new Map<string, string>());

/** Names a principal, through one client, on one upstream. */
export function callerId(actor: Actor, upstream: string): string {
  const { issuer, sub, client } = actor;
  return callerIds(actor).getOrInsertComputed(upstream, () => fingerprint(issuer, sub, client, upstream));
}
