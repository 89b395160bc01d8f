import { InvalidArgumentError } from 'commander';
import type { Command } from 'commander';
import { readHead } from '../../audit/files.ts';
import type { Link } from '../../audit/record.ts';
import { MAX_FINDINGS, verifyTrail } from '../../audit/verify.ts';
import { loadConfigFile } from '../../config/load.ts';
import { keyringOf } from '../../config/secret.ts';
import { auditPaths, cannotRead } from '../audit-paths.ts';
import { defineCommand } from '../command.ts';
import type { CommonOptions } from '../command.ts';
import { registerSearch } from '../search/command.ts';
import { EXIT, plural, print, printJson, showProgress } from '../terminal.ts';

interface VerifyFlags extends CommonOptions {
  readonly dataDir?: string;
  readonly partial?: boolean;
  readonly expect?: Link[];
}

export function register(program: Command): void {
  const audit = program.command('audit').description('work with the audit trail');
  registerSearch(audit);
  defineCommand(audit, {
    name: 'verify',
    summary: 'check that no record was changed, removed or reordered',
    examples: [
      'gatehouse audit verify',
      'gatehouse audit verify collected/*.jsonl --expect 3f9c0a51b2e7:18231:Zk3...',
    ],
    reports: true,
  })
    .argument('[files...]', 'audit files, in order (default: those in dataDir)')
    .option('--data-dir <folder>', "a folder with its own secret, such as a wrap's, in place of a config")
    .option('--partial', 'the earliest files were archived, so a chain may start after its first record')
    .option(
      '--expect <chain:seq:mac>',
      'a record that an earlier run printed, which must still be there',
      anchor,
    )
    .action(verify);
}

async function verify(
  given: string[],
  { config: file, dataDir: folder, json, partial, expect = [] }: VerifyFlags,
): Promise<void> {
  const config = folder === undefined ? loadConfigFile(file).config : { dataDir: folder };
  const { dataDir } = config;
  // The checkpoint is read first, so that it cannot run ahead of the files of a gateway that is serving.
  const head = given.length > 0 ? undefined : readHead(dataDir);
  const paths = auditPaths(given, dataDir);

  let reading = '';
  const { records, chains, findings } = await verifyTrail(paths, keyringOf(config), {
    partial,
    anchors: head ? [...expect, head.link] : expect,
    onFile(path) {
      reading = path;
      showProgress(`Reading file ${paths.indexOf(path) + 1} of ${paths.length}`);
    },
  }).catch((error: unknown) => {
    throw cannotRead(reading, error);
  });
  showProgress('');
  if (findings.length > 0) process.exitCode = EXIT.findings;
  if (json) return printJson({ ok: findings.length === 0, records, chains, findings });
  const verdict =
    findings.length === 0
      ? 'intact'
      : `${findings.length === MAX_FINDINGS ? 'at least ' : ''}${plural(findings.length, 'finding')}`;
  print(
    ...findings.map((finding) => `${finding.file}:${finding.line}: ${finding.message}`),
    `${plural(records, 'record')} in ${plural(paths.length, 'file')}: ${verdict}`,
    ...chains.map(({ chain, seq, mac }) => `last record: ${chain}:${seq}:${mac}`),
  );
}

function anchor(written: string, earlier: Link[] = []): Link[] {
  const [, chain, seq, mac] = /^(\w+):(\d+):([\w-]+)$/.exec(written.trim()) ?? [];
  if (!chain || !mac) throw new InvalidArgumentError('Expected chain:seq:mac, as this command prints it.');
  return [...earlier, { chain, seq: Number(seq), mac }];
}
