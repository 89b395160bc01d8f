import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { createInstance } from '../../app/instance.ts';
import type { Instance } from '../../app/instance.ts';
import { loadConfigFile, reloadConfigFile } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { ConfigWatcher } from '../../config/reload/watch.ts';
import { SECOND } from '../../core/clock.ts';
import { formatProblem } from '../../yaml/file.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { addGuardFlags, guardOf } from '../flags.ts';
import type { GuardFlags } from '../flags.ts';
import { untilStopped } from '../signals.ts';

export function register(program: Command): void {
  const command = defineCommand(program, {
    name: 'serve',
    summary: 'run the gateway; it reloads when the config or the lock changes, and on SIGHUP',
    examples: [
      'gatehouse serve --config gatehouse.yaml',
      "gatehouse serve --deny-tools 'delete_*' --max-tool-calls 200",
    ],
  });
  addGuardFlags(command).action(serve);
}

async function serve(options: CommonOptions & GuardFlags): Promise<void> {
  // After a burst of slow requests or new streams, V8 would put every later request straight into the old
  // generation, which costs a fifth of the throughput for as long as the process lives.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const watcher = new ConfigWatcher(() => reloadConfigFile(options.config));
  // SIGHUP ends a process by default, so it is handled from the start.
  process.on('SIGHUP', () => watcher.ask());
  const loaded = loadConfigFile(options.config);
  const instance = await createInstance(loaded, { guard: guardOf(options) });
  try {
    const stopped = untilStopped();
    logWarnings(instance, loaded);
    instance.metrics.includeProcess();
    await instance.listen();
    watcher.start(loaded, (load) => instance.reload(async () => logWarnings(instance, await load())));
    await stopped;
    instance.log.info({}, 'shutting down');
  } finally {
    watcher.stop();
    await instance.close().catch((error: unknown) => {
      // A write that never ends keeps the process alive, and `process.exit` would wait for its thread too.
      setTimeout(() => process.kill(process.pid, 'SIGKILL'), SECOND).unref();
      throw error;
    });
  }
}

function logWarnings({ log }: Instance, loaded: Loaded): Loaded {
  for (const warning of loaded.warnings) log.warn({}, formatProblem(warning));
  const upstreams = Object.keys(loaded.config.upstreams).filter((name) => !loaded.lock.has(name));
  if (upstreams.length > 0)
    log.warn({ upstreams }, 'the definitions of these upstreams are not pinned; run "gatehouse pin"');
  return loaded;
}
