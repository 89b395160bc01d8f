import { z } from 'zod';
import { integer, listOf, pem, text } from '../core/options.ts';
import { authorizationParameters, openIdClientShape } from '../oauth/options.ts';

const address = (port: number) => ({
  host: text.default('127.0.0.1'),
  port: integer(0, 65_535).default(port),
});

export const listenOptions = z.strictObject({
  ...address(8080),
  tls: z
    .strictObject({ cert: pem, key: pem })
    .optional()
    .describe('Serve https. Read each with ${file:path}.'),
});

export const opsOptions = z.strictObject(address(9464));

const signInOptions = z.strictObject({
  ...openIdClientShape,
  parameters: authorizationParameters
    .optional()
    .describe(
      'Added to the authorization request. Default: the admin audience as resource, if it is an http URL.',
    ),
});

export const adminOptions = z
  .strictObject({
    clients: listOf(text, 1).describe('The only OAuth clients whose tokens the admin API takes.'),
    audiences: listOf(text, 1).optional().describe('Default: publicUrl and /admin.'),
    signIn: signInOptions.optional().describe('Absent: people paste a token into the console.'),
  })
  .refine(({ clients, signIn }) => !signIn || clients.includes(signIn.clientId), {
    path: ['signIn', 'clientId'],
    error: 'list this client under admin.clients too, or nobody can sign in',
  });

export type ListenOptions = z.output<typeof listenOptions>;
export type AdminOptions = z.output<typeof adminOptions>;
export type SignInOptions = z.output<typeof signInOptions>;
