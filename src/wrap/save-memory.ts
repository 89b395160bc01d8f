import { setFlagsFromString } from 'node:v8';

/** A read this large is part of a large message, or of many small ones. */
const LARGE_READ = 32 * 1024;

let saving = false;

/**
 * A desktop runs a wrap per server, and most of them idle. V8's optimizing compilers and a growing young generation
 * cost about 18 MB, and pay only on large messages. Loading modules wakes both, so this comes first.
 */
export function saveMemory(): void {
  saving = true;
  setFlagsFromString('--no-turbofan --no-maglev --semi-space-growth-factor=1');
}

export function speedUpIfLarge({ length }: Buffer): void {
  if (!saving || length < LARGE_READ) return;
  saving = false;
  setFlagsFromString('--turbofan --maglev --semi-space-growth-factor=2');
}
