import { randomUUID } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { ConfigError, loadConfigFile, loadConfigFileWithoutLock } from '../../config/load.ts';
import { writeLock } from '../../config/lock-write.ts';
import { lockFileIn } from '../../config/lock.ts';
import type { Lock } from '../../config/lock.ts';
import { addressOf, upstreamName } from '../../config/schema.ts';
import type { Config } from '../../config/schema.ts';
import { Directory } from '../../endpoint/naming/directory.ts';
import { locateAll, readText } from '../../yaml/file.ts';
import { defineCommand } from '../command.ts';
import { flag } from '../init/flags.ts';
import { literal, upstreamLines } from '../init/config-text.ts';
import { ConfigDraft } from '../init/insert.ts';
import { propose } from '../init/proposal.ts';
import type { Proposal } from '../init/proposal.ts';
import { configFlag, declaredIn, nextSteps, reviewStep, UNSAVED_TOKEN } from '../init/report.ts';
import { listServer, serverOf, withServerFlags } from '../init/server.ts';
import type { ServerFlags } from '../init/server.ts';
import { summaryOf } from '../pin/snapshot.ts';
import { print } from '../terminal.ts';

export function register(program: Command): void {
  const command = defineCommand(program, {
    name: 'add',
    summary: 'list a further server, and add it to the config and the lock',
    examples: [
      "gatehouse add memory --env 'MEMORY_FILE_PATH={dir}/memory.jsonl' -- npx -y @modelcontextprotocol/server-memory",
      'gatehouse add cases --upstream https://cases.internal/mcp --bearer-env CASES_TOKEN',
    ],
  }).argument('<name>', "names the upstream, its tools' prefix and its permissions", flag(upstreamName));
  withServerFlags(command).action(add);
}

async function add(name: string, words: string[], flags: ServerFlags, command: Command): Promise<void> {
  const { config: file } = flags;
  const before = loadConfigFile(file).config;
  if (Object.hasOwn(before.upstreams, name))
    throw new Error(`${file} has an upstream ${name} already. Choose another name.`);
  if (flags.link && !before.login)
    throw new Error(`People log in before they link, so add login to ${file} first.`);
  const server = await serverOf(words, { ...flags, name }, before.dataDir, command);
  const [answers, snapshot] = await listServer(server, before.publicUrl, dirname(file));

  // A listing can take a while, in which either file may have been edited.
  const { config, lock } = loadConfigFile(file);
  const proposal = propose(name, snapshot);
  const draft = new ConfigDraft(readText(file));
  const [endpoint] = Object.entries(config.endpoints ?? {}).find(([, { upstreams }]) => !upstreams) ?? [];
  const lines = upstreamLines(answers, proposal, endpoint ? 'member' : 'own path');
  if (!draft.addMember('upstreams', lines)) {
    const entry = lines.join('\n');
    throw new Error(
      `${file} has its upstreams in braces, so nothing was changed. Add this one by hand, and run "gatehouse pin ${name}":\n\n${entry}`,
    );
  }
  const grants = grant(draft, proposal, config);
  const pinned = new Map([...lock, [name, snapshot]]);
  const { resource } = addressOf(loadDraft(file, draft.text, pinned), endpoint ?? name);
  // The lock comes first, so that a running gateway never serves the server unpinned.
  const lockFile = lockFileIn(dirname(file));
  writeLock(lockFile, pinned);
  writeFileSync(file, draft.text);

  const steps = [
    reviewStep(file),
    ...(grants.unheld.length > 0
      ? [`These were added to no role, so decide who needs them: ${grants.unheld.join(', ')}.`]
      : []),
    ...(flags.token ? [UNSAVED_TOKEN] : []),
    `gatehouse check${configFlag(file)}`,
  ];
  print(
    `Added ${name} to ${file}: ${declaredIn(proposal)}.`,
    ...(endpoint
      ? [`Its tools and prompts appear at ${resource} as ${name}_*, so clients that use it need no change.`]
      : []),
    ...grants.notes,
    `Wrote ${lockFile}: ${summaryOf(snapshot)}. A running gateway takes up both files by itself.`,
    ...nextSteps(
      steps,
      endpoint ? (Object.keys(config.upstreams)[0] ?? name) : name,
      resource,
      config.issuers.length === 0 ? 'YOUR_KEY' : undefined,
    ),
  );
}

/** Adds the new permissions to the roles that `init` writes. */
function grant(draft: ConfigDraft, { roles }: Proposal, config: Config) {
  // A server may name its own permissions, and must not hand out one that opens something else.
  const inUse = JSON.stringify([config.roles, config.upstreams, config.guards, config.approvals]);
  const unheld = new Set(roles.editor);
  const notes: string[] = [];
  for (const [role, proposed] of Object.entries(roles)) {
    const fresh = proposed.filter((permission) => !inUse.includes(JSON.stringify(permission)));
    if (fresh.length === 0 || !draft.addToRole(role, fresh.map(literal))) continue;
    notes.push(`The role ${role} now also holds ${fresh.join(', ')}.`);
    for (const permission of fresh) unheld.delete(permission);
  }
  return { notes, unheld: [...unheld] };
}

/** Loads the new text from beside the file, where its relative paths lead to the same places. */
function loadDraft(file: string, text: string, lock: Lock): Config {
  const draft = `${file}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, text, { flag: 'wx', mode: 0o600 });
    const loaded = loadConfigFileWithoutLock(draft);
    // Pinned names can meet in an endpoint too.
    const ties = [...loaded.policy.grants.endpoints.keys()].flatMap(
      (name) => new Directory(name, { ...loaded, lock }).problems,
    );
    if (ties.some(({ warning }) => !warning)) throw new ConfigError(locateAll(ties, loaded.locate));
    return loaded.config;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const why = error.problems.flatMap(({ warning, message }) => (warning ? [] : message)).join('; ');
    // oxlint-disable-next-line preserve-caught-error -- its words name the draft, which is gone
    throw new Error(`With this server ${file} would not load, so nothing was changed: ${why}.`);
  } finally {
    rmSync(draft, { force: true });
  }
}
