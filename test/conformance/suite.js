/** Runs the official suite and reads its results. */
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { start } from '../support/cli.js';
import { scratchFolder } from '../support/servers.js';

const SUITE = fileURLToPath(new URL('node_modules/@modelcontextprotocol/conformance', import.meta.url));
const TIMEOUT_MS = 10_000;

/** The suite saves each scenario's checks in a folder named `server-<scenario>-<time>`. */
async function readChecks(folder) {
  const checks = new Map();
  for (const name of await readdir(folder)) {
    const scenario = /^server-(.+)-\d{4}-\d\d-\d\dT/.exec(name)[1];
    checks.set(scenario, JSON.parse(await readFile(join(folder, name, 'checks.json'), 'utf8')));
  }
  return checks;
}

/**
 * Returns the revision's scored scenarios that passed, and what was wrong with the others. A warning, which
 * the suite gives for an unmet SHOULD, counts as wrong here.
 */
export async function runSuite(url, revision) {
  if (!existsSync(SUITE))
    throw new Error('The suite is not installed. Run: npm ci --prefix test/conformance');
  const folder = scratchFolder();
  const args = [
    'server',
    '--url',
    url,
    '--requirements',
    revision,
    '--timeout',
    `${TIMEOUT_MS}`,
    '-o',
    folder,
  ];
  const { code, stderr } = await start(process.execPath, [join(SUITE, 'dist/index.js'), ...args]).exited;
  const checks = await readChecks(folder);
  if (checks.size === 0) throw new Error(`The suite ran nothing: ${stderr}`);

  const scored = parse(await readFile(join(SUITE, 'requirements', `${revision}.yaml`), 'utf8')).server;
  const faultsOf = (scenario) =>
    checks
      .get(scenario)
      ?.filter(({ status }) => status === 'FAILURE' || status === 'WARNING')
      .map(({ id, status, errorMessage }) => `${scenario}, ${id}: ${status} ${errorMessage}`) ?? [
      `${scenario}: not run`,
    ];
  return {
    passed: scored.filter((scenario) => faultsOf(scenario).length === 0).length,
    faults: scored.flatMap(faultsOf),
    exitCode: code,
  };
}
