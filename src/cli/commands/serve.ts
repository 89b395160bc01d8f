import { setFlagsFromString } from 'node:v8';
import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { createInstance } from '../../app/instance.ts';
import type { Instance } from '../../app/instance.ts';
import { loadConfigFile, reloadConfigFile } from '../../config/load.ts';
import type { Loaded } from '../../config/load.ts';
import { ConfigWatcher } from '../../config/reload/watch.ts';
import { SECOND } from '../../core/clock.ts';
import { formatProblem } from '../../yaml/file.ts';
import { GUARD_LISTS } from '../../policy/compile/guard-lists.ts';
import type { ListKey } from '../../policy/compile/guard-lists.ts';
import { URI_SEPARATOR } from '../../policy/options.ts';
import type { GuardInput } from '../../policy/options.ts';
import { defineCommand, namesFlag } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { untilStopped } from '../signals.ts';

interface ServeOptions extends CommonOptions, Partial<Record<ListKey | 'requireApproval', string[]>> {
  readonly maxToolCalls?: number;
}

export function register(program: Command): void {
  defineCommand(program, {
    name: 'serve',
    summary: 'run the gateway; it reloads when the config or the lock changes, and on SIGHUP',
    examples: [
      'gatehouse serve --config gatehouse.yaml',
      "gatehouse serve --deny-tools 'delete_*' --max-tool-calls 200",
    ],
  })
    .option('--allow-tools <patterns>', 'allow these tools (comma-separated, * as a wildcard)', patterns)
    .option('--allow-prompts <patterns>', 'allow these prompts', patterns)
    .option('--allow-resources <uris>', 'allow these resources; any --allow flag takes all else away', uris)
    .option('--deny-tools <patterns>', 'take these tools away', patterns)
    .option('--deny-prompts <patterns>', 'take these prompts away', patterns)
    .option('--deny-resources <uris>', 'take these resources away', uris)
    .option('--require-approval <patterns>', 'hold calls to these tools for a person', patterns)
    .option(
      '--max-tool-calls <count>',
      'the budget of each run, for tools, prompts and reads together',
      count,
    )
    .action(serve);
}

async function serve(options: ServeOptions): Promise<void> {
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

function guardOf(options: ServeOptions): GuardInput {
  const { maxToolCalls, requireApproval } = options;
  const budgets = maxToolCalls === undefined ? [] : [{ calls: maxToolCalls, per: 'session' }];
  const lists = Object.fromEntries(GUARD_LISTS.map(({ key }) => [key, options[key]]));
  return { name: 'flags', ...lists, requireApproval, budgets };
}

const uris = (written: string, earlier: string[] = []) => [...earlier, ...written.split(URI_SEPARATOR)];

function patterns(written: string, earlier: string[] = []): string[] {
  const names = namesFlag(written);
  if (names.length === 0) throw new InvalidArgumentError('Give at least one name or pattern.');
  return [...earlier, ...names];
}

function count(written: string): number {
  if (!/^\d{1,15}$/.test(written.trim())) throw new InvalidArgumentError('Expected a whole number.');
  return Number(written);
}
