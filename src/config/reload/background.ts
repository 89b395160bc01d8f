import { once } from 'node:events';
import { extname } from 'node:path';
import { deserialize } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { runInSlices } from '../../core/async/slices.ts';
import type { Steps } from '../../core/async/slices.ts';
import { compileSteps } from '../../policy/compile/compile.ts';
import { hashAhead } from '../../upstream/pinning/variants.ts';
import { ConfigError } from '../load.ts';
import type { Loaded } from '../load.ts';
import type { Pinned } from '../lock.ts';
import type { Config } from '../schema.ts';
import { locatorOf } from './outline.ts';
import type { LoadedParts, WorkerReport } from './worker.ts';

/** The extension is `.ts` where the source runs without a build. */
const WORKER = new URL(`worker${extname(import.meta.url)}`, import.meta.url);

/**
 * Gives what `loadConfigFile` would, without holding up requests. A worker thread reads and checks the files.
 * A compiled policy holds functions and cannot cross threads, so it is compiled again here, in slices.
 */
export async function loadInBackground(file: string): Promise<Loaded> {
  // The process's own flags, such as --input-type or --inspect, are not meant for this thread.
  const worker = new Worker(WORKER, { workerData: file, execArgv: [] });
  const [report] = (await once(worker, 'message')) as [WorkerReport];
  if ('problems' in report) throw new ConfigError(report.problems, report.sources);
  return runInSlices(assemble(report, file));
}

function* assemble({ outline, ...parts }: LoadedParts, file: string): Steps<Loaded> {
  const lock = new Map<string, Pinned>();
  for (const [name, rest, batches] of parts.lock) {
    const definitions: Pinned['definitions'][number][] = [];
    for (const batch of batches) {
      yield;
      definitions.push(...(deserialize(batch) as Pinned['definitions']));
    }
    const pinned = { ...rest, definitions };
    lock.set(name, pinned);
    yield* hashAhead(pinned);
  }
  const config = deserialize(parts.config) as Config;
  yield;
  const policy = yield* compileSteps(config, []);
  // Putting the config in force is one step too, and should not join the last of these.
  yield;
  return { ...parts, config, lock, policy, locate: locatorOf(outline, file) };
}
