import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';

/** The same folder from `src` and from `dist`. */
const BUILT = new URL('../../dist/console/', import.meta.url);

const PAGE = ['index.html', 'text/html; charset=utf-8'] as const;
const ASSETS = {
  '/admin': PAGE,
  '/admin/': PAGE,
  '/admin/console.js': ['console.js', 'text/javascript; charset=utf-8'],
  '/admin/console.css': ['console.css', 'text/css; charset=utf-8'],
  '/admin/icon.svg': ['icon.svg', 'image/svg+xml'],
} as const;

/** The console's files. They hold no data, so they need no token. */
export function addAssets(server: FastifyInstance): void {
  for (const [path, [file, type]] of Object.entries(ASSETS)) {
    let content: Buffer | undefined;
    server.get(path, async (_, reply) => {
      content ??= await readFile(new URL(file, BUILT));
      return reply.type(type).send(content);
    });
  }
}
