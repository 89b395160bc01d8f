import { resolve } from 'node:path';
import { defineConfig } from 'vitest/config';

/** Suites that need more than Node, each named by its files' suffix, as in `store.redis.test.js`. */
const suites = ['redis', 'browser', 'system'];
const project = (name, include, { exclude = [], ...more } = {}) => ({
  extends: true,
  test: { name, include, exclude: [...exclude, '**/node_modules/**'], ...more },
});

/** Loading the product again for each of many files would take a quarter of their time. */
const sharingModules = { isolate: false, setupFiles: 'test/support/tidy.js' };

export default defineConfig({
  test: {
    // Left alone, vitest keeps one core free, which on two cores is half the machine.
    maxWorkers: '100%',
    // oidc-provider warns of its in-memory store each time that a test starts one.
    onConsoleLog: (line) => !line.includes('oidc-provider WARNING'),
    // Hundreds of tests start the command, and a quarter of each start is compiling the same modules.
    env: { NODE_COMPILE_CACHE: resolve('node_modules/.cache/compiled') },
    testTimeout: 30_000,
    hookTimeout: 30_000,
    expect: { requireAssertions: true, poll: { timeout: 10_000, interval: 20 } },
    projects: [
      project('main', ['test/**/*.test.js'], {
        exclude: [`test/**/*.{slow,${suites.join(',')}}.test.js`],
        ...sharingModules,
      }),
      // These need only Node too, but start many processes or wait for real timers.
      project('slow', ['test/**/*.slow.test.js'], sharingModules),
      ...suites.map((name) => project(name, [`test/**/*.${name}.test.js`])),
    ],
  },
});
