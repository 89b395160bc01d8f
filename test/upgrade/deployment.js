import { globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { startCatalogue, tool } from '../pins/catalogue.js';
import { ADMIN, withAdmin } from '../support/admin.js';
import { writeConfig } from '../support/cli.js';
import { baseConfig, handleOn } from '../support/gateway.js';
import { startIssuer } from '../support/issuer.js';
import { scratchFolder } from '../support/servers.js';

/** Stored state is keyed by issuer, so the name cannot hold a port. With `jwksUri`, nothing dials it. */
const ISSUER = 'http://127.0.0.1/acme';
const TOOLS = ['list_cases', 'export_cases', 'post_public', 'update_case', 'delete_case', 'wait'];

const SETTINGS = {
  ...ADMIN,
  approvals: { wait: '0s' },
  guards: [
    {
      budgets: [
        { calls: 3, per: 'session', tools: 'list_cases' },
        { calls: 2, per: '1d', tools: 'update_case' },
      ],
    },
  ],
  cases: {
    tools: {
      list_cases: 'cases:read',
      wait: 'cases:read',
      export_cases: { permission: 'cases:read', marks: ['private'] },
      post_public: { permission: 'cases:read', refuseAfter: ['private'] },
      update_case: 'cases:write',
      delete_case: { permission: 'cases:write', approval: true },
    },
  },
};

/** One config, issuer and upstream, for the release that writes the state and the version that reads it. */
export async function createDeployment({ redis, clock = Date.now }) {
  const keys = await startIssuer();
  const token = (claims) => keys.token({ iss: ISSUER, exp: Math.floor(clock() / 1000) + 600, ...claims });
  const upstream = await startCatalogue({ tools: TOOLS.map((name) => tool(name)) });
  const folder = scratchFolder();
  const world = { issuer: { url: ISSUER, token }, upstream, dataDir: join(folder, 'dataDir') };
  const config = baseConfig(world, {
    ...SETTINGS,
    issuers: [{ issuer: ISSUER, jwksUri: keys.jwksUri }],
    ...(redis && { store: { redis }, secret: 'the secret of the upgrade test and of nothing else' }),
  });
  const connect = async (addresses) => withAdmin(await handleOn(world, config, addresses));
  return { folder, upstream, file: writeConfig(config, folder), connect };
}

/** Fixtures are gzipped, so that neither git nor the formatter changes a byte. */
export const pack = (from, to, names) => copy(names, from, '', to, '.gz', gzipSync);

export function unpack(from, to) {
  const names = globSync('**/*.gz', { cwd: from }).map((name) => name.slice(0, -3));
  copy(names, from, '.gz', to, '', gunzipSync);
}

function copy(names, from, fromSuffix, to, toSuffix, convert) {
  for (const name of names) {
    mkdirSync(dirname(join(to, name)), { recursive: true });
    writeFileSync(join(to, name + toSuffix), convert(readFileSync(join(from, name + fromSuffix))));
  }
}
