import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import type { FastifyInstance } from 'fastify';

/** The same folder from `src` and from `dist`. */
const BUILT = new URL('../../dist/console/', import.meta.url);

const TYPES: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** Serves files that `build:console` wrote, by path. They hold no data, so they need no token. */
export function addAssets(server: FastifyInstance, files: Readonly<Record<string, string>>): void {
  for (const [path, file] of Object.entries(files)) {
    let content: Buffer | undefined;
    server.get(path, async (_, reply) => {
      content ??= await readFile(new URL(file, BUILT));
      return reply.header('content-type', TYPES[extname(file)]).send(content);
    });
  }
}
