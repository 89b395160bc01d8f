/** The worker thread of `loadInBackground`. It loads one config file, posts what it found, and ends. */
import { serialize } from 'node:v8';
import { parentPort, workerData } from 'node:worker_threads';
import type { FileStamps, LocatedProblem } from '../../yaml/file.ts';
import { ConfigError, loadConfigFile } from '../load.ts';
import type { Loaded } from '../load.ts';
import type { Pinned } from '../lock.ts';
import { outlineOf } from './outline.ts';

/** The large parts are serialised apart, so that the main thread can take them in one at a time. */
export interface LoadedParts extends Omit<Loaded, 'policy' | 'locate' | 'config' | 'lock'> {
  readonly config: Uint8Array;
  readonly lock: readonly (readonly [
    name: string,
    rest: Omit<Pinned, 'definitions'>,
    batches: Uint8Array[],
  ])[];
  readonly outline: string;
}

export type WorkerReport =
  | LoadedParts
  | { readonly problems: readonly LocatedProblem[]; readonly sources: FileStamps };

const BATCH = 100;

function report(file: string): WorkerReport {
  try {
    const { config, lock, folder, warnings, sources, locate } = loadConfigFile(file);
    return {
      file,
      folder,
      warnings,
      sources,
      config: serialize(config),
      lock: [...lock].map(([name, { definitions, ...rest }]) => {
        const batches = Map.groupBy(definitions, (_, index) => Math.floor(index / BATCH));
        return [name, rest, [...batches.values()].map((batch) => serialize(batch))];
      }),
      outline: outlineOf(config, locate),
    };
  } catch (error) {
    if (error instanceof ConfigError) return { problems: error.problems, sources: error.sources };
    throw error;
  }
}

parentPort?.postMessage(report(workerData as string));
