#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { describeError } from '../core/log.ts';
import { EXIT, printError } from './terminal.ts';

const require = createRequire(import.meta.url);
const manifest = require('../../package.json') as { version: string; description: string };
const program = new Command('gatehouse')
  .description(manifest.description)
  .version(manifest.version)
  .showHelpAfterError('Add --help to see the usage.')
  .exitOverride();

/** Only the command that is asked for is loaded, so that the quick ones start quickly. */
const commands = new Map(
  Object.entries({
    demo: () => import('./commands/demo.ts'),
    init: () => import('./commands/init.ts'),
    key: () => import('./commands/key.ts'),
    add: () => import('./commands/add.ts'),
    check: () => import('./commands/check.ts'),
    serve: () => import('./commands/serve.ts'),
    wrap: () => import('./commands/wrap.ts'),
    doctor: () => import('./commands/doctor.ts'),
    explain: () => import('./commands/explain.ts'),
    test: () => import('./commands/test.ts'),
    pin: () => import('./commands/pin.ts'),
    suggest: () => import('./commands/suggest.ts'),
    controls: () => import('./commands/controls.ts'),
    audit: () => import('./commands/audit.ts'),
  }),
);
const asked = commands.get(process.argv[2] ?? '');
for (const load of asked ? [asked] : commands.values()) (await load()).register(program);

// A reader such as `head` may leave early. The audit trail's stdout sink sees that in its own writes.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') printError(describeError(error));
});
// A log that cannot be written, as on a full disk, must not end the process.
process.stderr.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.usage;
  else {
    printError(describeError(error));
    process.exitCode = EXIT.findings;
  }
}
