import { setImmediate as nextTurn } from 'node:timers/promises';

/**
 * Gathers work until the event loop has read all that is waiting, then does it in one go. The same code then
 * runs many times in a row while it is in the processor's cache, and writes that follow each other closely
 * find the other side awake.
 */
export function perTurn<Item>(work: (item: Item) => void): (item: Item) => void {
  const due: Item[] = [];
  const run = () => {
    for (const item of due.splice(0)) work(item);
  };
  return (item) => {
    if (due.push(item) === 1) setImmediate(run);
  };
}

/** A request takes a few turns from its socket to the end of the gate. */
const QUIET_TURNS = 3;

/** Resolves once `list` has stopped growing, or after `ms`. An idle event loop runs those turns in microseconds. */
export async function untilSettled(list: readonly unknown[], ms: number): Promise<void> {
  const deadline = performance.now() + ms;
  let quiet = 0;
  do {
    const before = list.length;
    await nextTurn();
    quiet = list.length === before ? quiet + 1 : 0;
  } while (quiet < QUIET_TURNS && performance.now() < deadline);
}
