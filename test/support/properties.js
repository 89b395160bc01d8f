import * as fc from 'fast-check';

/** Seeded and quick by default. `FUZZ_RUNS` and `FUZZ_SEED` make a long run on other inputs. */
export async function holds(arbitraries, predicate, runs = 300) {
  const { FUZZ_RUNS = runs, FUZZ_SEED = 1 } = process.env;
  await fc.assert(
    fc.property(...arbitraries, (...inputs) => void predicate(...inputs)),
    { numRuns: Number(FUZZ_RUNS), seed: Number(FUZZ_SEED) },
  );
}
