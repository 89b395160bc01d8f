import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, lchown, mkdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import type { ChildOptions } from './process/child.ts';
import type { CommandOptions } from './options.ts';

/** What any program needs: its path and locale, proxies, certificate authorities, and Windows itself. */
const BASIC =
  /^(PATH|LANG|LC_ALL|TZ|(HTTPS?|ALL|NO)_PROXY|NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA|USE_ENV_PROXY)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|WINDIR|PROGRAMFILES|PROCESSOR_ARCHITECTURE)$/i;
const REGISTRIES = /^(NPM_CONFIG_(REGISTRY|(PREFER_)?OFFLINE)|UV_(DEFAULT_INDEX|INDEX(_URL)?|OFFLINE))$/i;

/** An upstream that is a command, and the folder that its relative paths start in. */
export interface PlacedCommand extends CommandOptions {
  readonly name: string;
  readonly folder: string;
}

/** Where all the folders of one upstream's processes are. */
export const rootOf = ({ folder, process, name }: PlacedCommand) => resolve(folder, process.root, name);

/**
 * How the command runs for one owner. `HOME` lies beside `{dir}` and not in it: a caller who may write to `{dir}`
 * could otherwise leave an `.npmrc` or a `node_modules` there, which the next process would run.
 */
export function placeFor(placed: PlacedCommand, owner: string) {
  const base = join(rootOf(placed), hash('sha256', owner).slice(0, 32));
  const [dir, home, tmp] = [join(base, 'files'), join(base, 'home'), join(base, 'tmp')];
  const fill = (written: string) => written.replaceAll('{dir}', () => dir);
  const [program = '', ...args] = placed.command.map(fill);
  return {
    folders: { dir, home, tmp },
    command: [basename(program) === program ? program : resolve(placed.folder, program), ...args],
    cwd: placed.cwd === undefined ? home : resolve(placed.folder, fill(placed.cwd)),
    env: Object.fromEntries(Object.entries(placed.env).map(([name, value]) => [name, fill(value)])),
  };
}

/** Makes the owner's folders, and gives all that starting a process there takes. */
export async function prepareFor(placed: PlacedCommand, owner: string): Promise<ChildOptions> {
  const { folders, command, cwd, env } = placeFor(placed, owner);
  const { uid, gid = uid } = placed.process;
  // npx runs what it finds in the cache, so no user may run from one that another could write to.
  const cache = join(rootOf(placed), uid === undefined ? 'cache' : `cache-${uid}`);
  for (const folder of [...Object.values(folders), cache]) {
    await makeFolder(folder, 0o700);
    if (uid !== undefined) await giveTo(folder, uid, gid ?? uid);
  }
  const { home, tmp } = folders;
  const inherited = Object.entries(process.env).filter(([name]) => BASIC.test(name) || REGISTRIES.test(name));
  const windows = { USERPROFILE: home, APPDATA: home, LOCALAPPDATA: home, TEMP: tmp, TMP: tmp };
  return {
    command,
    cwd,
    uid,
    gid,
    env: {
      ...Object.fromEntries(inherited),
      HOME: home,
      TMPDIR: tmp,
      ...(process.platform === 'win32' && windows),
      // With a cache in each HOME, npx and uvx would download the server again for each person.
      npm_config_cache: join(cache, 'npm'),
      npm_config_update_notifier: 'false',
      UV_CACHE_DIR: join(cache, 'uv'),
      UV_PYTHON_INSTALL_DIR: join(cache, 'python'),
      ...(uid === undefined && registrySettings()),
      ...env,
    },
  };
}

/** Whatever the umask, another user may pass through the folders that are made above it, and list none. */
async function makeFolder(path: string, mode: number): Promise<void> {
  if (existsSync(path)) return;
  await makeFolder(dirname(path), 0o711);
  await mkdir(path, { recursive: true, mode });
  await chmod(path, mode);
}

async function giveTo(folder: string, uid: number, gid: number): Promise<void> {
  try {
    await lchown(folder, uid, gid);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'EPERM') throw cause;
    throw new Error('the gateway may not change user, so run it as root or remove process.uid', { cause });
  }
}

/** The files in which npm and uv would find the registries of the gateway's user. */
function registrySettings(): Record<string, string> {
  const { npm_config_userconfig, NPM_CONFIG_USERCONFIG, UV_CONFIG_FILE, XDG_CONFIG_HOME } = process.env;
  const files = {
    npm_config_userconfig: npm_config_userconfig ?? NPM_CONFIG_USERCONFIG ?? join(homedir(), '.npmrc'),
    UV_CONFIG_FILE: UV_CONFIG_FILE ?? join(XDG_CONFIG_HOME ?? join(homedir(), '.config'), 'uv', 'uv.toml'),
  };
  return Object.fromEntries(Object.entries(files).filter(([, file]) => existsSync(file)));
}
