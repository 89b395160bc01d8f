import { basename } from 'node:path';
import { fetch } from 'undici';
import { SECOND } from '../../core/clock.ts';
import type { UpstreamServices } from '../credentials/credentials.ts';
import type { Lister } from '../listing.ts';
import type { ConnectionOptions, ServerOptions } from '../options.ts';
import { AnswerWriter } from './answer-writer.ts';
import { fetchOver } from './fetch-over.ts';
import { HttpTransport } from './http.ts';
import { commandOf } from './stdio/options.ts';
import type { CommandOptions } from './stdio/options.ts';
import type { SendContext, Transport } from './transport.ts';

/** The ways to one server, whether it is a URL or a command. */
export interface ServerLink {
  readonly transport: Transport;
  /** Whether each caller has a server of their own. */
  readonly personal: boolean;
  /** For the gateway's own listings, which `contextOf` gives the credentials for. */
  lister(contextOf: () => Promise<SendContext>, onUnauthorized: () => void): Lister;
}

/** Equal for two upstreams that reach the same server, whatever else differs in their settings. It may hold a secret. */
export const identityOf = ({ url, command, cwd }: ServerOptions) => url ?? JSON.stringify([command, cwd]);

/** Where a server is, for people. A key can be in a URL's path or query, or among a command's arguments. */
export const locationOf = ({ url, command = [] }: ServerOptions) =>
  url === undefined ? `run by ${basename(command[0] ?? '')}` : `at ${new URL(url).origin}`;

export function linkTo(name: string, options: ServerOptions, services: UpstreamServices): ServerLink {
  const command = commandOf(options);
  return command
    ? commandLink(name, command, services)
    : httpLink(name, options as ConnectionOptions, services);
}

function httpLink(name: string, options: ConnectionOptions, { log }: UpstreamServices): ServerLink {
  const transport = new HttpTransport(name, options, log);
  const lister: ServerLink['lister'] = (contextOf, onUnauthorized) => ({
    url: options.url,
    async fetch(url, init) {
      const { headers: own } = await contextOf();
      const headers = new Headers(init?.headers);
      for (let at = 0; at < own.length; at += 2) headers.set(own[at] ?? '', own[at + 1] ?? '');
      const request = {
        ...init,
        headers: [...headers],
        redirect: 'manual',
        dispatcher: transport.connections,
      };
      const response = await fetch(url, request as Parameters<typeof fetch>[1]);
      if (response.status === 401) onUnauthorized();
      return response as Response;
    },
  });
  return { transport, personal: false, lister };
}

function commandLink(name: string, command: CommandOptions, services: UpstreamServices): ServerLink {
  const { folder, log, processMeter: meter, monotonic = () => performance.now() } = services;
  const loading = Promise.all([import('./stdio/transport.ts'), import('../eras/adapter.ts')]).then(
    ([{ StdioTransport }, { EraAdapter }]) => {
      const mask = (text: string) => services.masker?.maskText(text) ?? text;
      const stdio = new StdioTransport(
        { ...command, name, folder },
        { upstream: name, log, meter, monotonic, mask },
      );
      return { stdio, adapted: new EraAdapter(stdio, monotonic, { hasHeaders: false }) };
    },
  );
  // A listing finds out the server's era by itself.
  const direct = onceLoaded(loading.then(({ stdio }) => stdio));
  return {
    transport: onceLoaded(loading.then(({ adapted }) => adapted)),
    personal: command.process.per !== 'gateway',
    lister: (contextOf) => ({
      url: 'http://command.invalid/',
      fetch: fetchOver(direct, contextOf),
      connectTimeout: 2 * command.process.startTimeout + 10 * SECOND,
    }),
  };
}

/** A gateway without commands loads none of their code. */
function onceLoaded(loading: Promise<Transport>): Transport {
  let loaded: Transport | undefined;
  const ready = loading.then((transport) => (loaded = transport));
  return {
    send(message, context, sink) {
      if (loaded) return loaded.send(message, context, sink);
      const answer = new AnswerWriter(context, sink);
      ready.then(
        (transport) => answer.handOver((own) => transport.send(message, context, own)),
        answer.fault,
      );
      return answer;
    },
    retire: () => loaded?.retire?.(),
    close: async () => (await ready).close(),
  };
}
