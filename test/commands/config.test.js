import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfigFile } from '../../src/config/load.ts';
import { writeConfig } from '../support/cli.js';
import { scratchFolder } from '../support/servers.js';

function errorsOf(upstream, others) {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'data'));
  symlinkSync(join(folder, 'data'), join(folder, 'link'));
  const config = {
    publicUrl: 'http://127.0.0.1:1',
    keys: {},
    roles: {},
    upstreams: { a: upstream, ...others },
  };
  try {
    loadConfigFile(writeConfig(config, folder));
    return [];
  } catch ({ problems }) {
    return problems
      .filter(({ warning }) => !warning)
      .map(({ path, message }) => `${path.slice(2).join('.')}: ${message}`);
  }
}

test.for([
  [{ command: ['s', '{dir}', '.', '--port', 80], env: { A: 1, B: true } }, undefined],
  [{ command: ['s', '.'], cwd: './files' }, undefined],
  [{ command: ['s'], url: 'http://127.0.0.1:1' }, 'not both'],
  [{ command: 'npx -y server' }, 'command: expected a list'],
  [{ command: ['npx -y server'] }, 'the name of one program'],
  [{ command: [] }, 'name a program'],
  [{ command: ['s'], auth: { bearer: 'x' } }, 'auth is for an upstream with a url'],
  [{ command: ['s'], roots: true }, 'roots is for an upstream with a url'],
  [{ url: 'http://127.0.0.1:1', env: { A: 'a' } }, 'env is for an upstream with a command'],
  [{ command: ['s'], cwd: '.' }, 'cwd: this folder overlaps the config file'],
  [{ command: ['s'], cwd: './link/audit' }, 'cwd: this folder overlaps dataDir'],
  [{ command: ['s', '/'] }, 'command.1: as a path, this argument overlaps the config file'],
  [
    { command: ['s', '--root=../data'], cwd: './files' },
    'command.1: as a path, this argument overlaps dataDir',
  ],
  [{ command: ['s', '{dir}/../../../..'] }, 'overlaps the config file'],
  [
    { command: ['s'], process: { root: './data/homes' } },
    'process.root: the folders of its processes would overlap dataDir',
  ],
])('the upstream %j gives %s', ([upstream, error]) => {
  expect(errorsOf(upstream)).toEqual(error ? [expect.stringContaining(error)] : []);
});

test.for([
  [{ command: ['s', '{dir}/../..'] }, {}, 'command.1'],
  [{ command: ['s', '{dir}/..'] }, {}, 'command.1'],
  [{ command: ['s', '/srv'], process: { root: '/srv/homes' } }, {}, 'command.1'],
  [{ command: ['s'], cwd: './homes/a/cache' }, {}, 'cwd'],
  [{ command: ['s', '/srv'] }, { b: { command: ['t'], process: { root: '/srv/homes' } } }, 'command.1'],
])(
  "the upstream %j is not pointed at other people's folders, or at the cache that npx runs",
  ([upstream, others, key]) => {
    expect(errorsOf(upstream, others)).toEqual([
      expect.stringMatching(`^${key}: .* overlaps the folders of`),
    ]);
  },
);
