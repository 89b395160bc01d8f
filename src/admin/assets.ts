import type { FastifyInstance } from 'fastify';
import { addAssets as addFiles } from '../net/assets.ts';

export const addAssets = (server: FastifyInstance): void =>
  addFiles(server, {
    '/admin': 'index.html',
    '/admin/': 'index.html',
    '/admin/console.js': 'console.js',
    '/admin/console.css': 'console.css',
    '/admin/icon.svg': 'icon.svg',
  });
