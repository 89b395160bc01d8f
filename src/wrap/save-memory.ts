import { setFlagsFromString } from 'node:v8';

/** A read this large is part of a large message, or of many small ones. */
const LARGE_READ = 32 * 1024;

/**
 * A desktop runs a wrap per server, and most of them idle. V8's optimizing compilers and a growing young generation
 * cost each about 18 MB, and pay only on large messages. The function that is returned watches the reads for one.
 */
export function saveMemory(): (chunk: Buffer) => void {
  setFlagsFromString('--no-turbofan --no-maglev --semi-space-growth-factor=1');
  let saving = true;
  return ({ length }) => {
    if (!saving || length < LARGE_READ) return;
    saving = false;
    setFlagsFromString('--turbofan --maglev --semi-space-growth-factor=2');
  };
}
