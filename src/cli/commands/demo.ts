import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { integer } from '../../core/options.ts';
import { startDemo } from '../../demo/start.ts';
import type { DemoOptions } from '../../demo/start.ts';
import { tour } from '../../demo/tour.ts';
import { untilStopped } from '../signals.ts';

export function register(program: Command): void {
  program
    .command('demo')
    .description('see the gateway at work, with a sample server and issuer on loopback')
    .option('-c, --config <file>', 'where to write its config while it runs (default: a temporary folder)')
    .option('--port <port>', 'the port for clients (default: any free one)', port)
    .addHelpText('after', '\nExamples:\n  gatehouse demo\n  gatehouse demo --port 8080 --config demo.yaml')
    .action(demo);
}

async function demo(options: DemoOptions): Promise<void> {
  const stopped = untilStopped();
  await using stack = new AsyncDisposableStack();
  await tour(await startDemo(stack, options), stack);
  await stopped;
}

function port(written: string): number {
  const { data } = integer(1, 65_535).safeParse(written);
  if (data === undefined) throw new InvalidArgumentError('Expected a port from 1 to 65535.');
  return data;
}
