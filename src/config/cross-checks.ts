import { resolve } from 'node:path';
import { didYouMean } from '../core/problem.ts';
import type { Path, Problem } from '../core/problem.ts';
import { issuerProblems } from '../identity/options.ts';
import { serverProblems } from '../upstream/options.ts';
import { checkAddresses } from './endpoint-checks.ts';
import { checkKeys, checkUntil } from './key-checks.ts';
import { checkLogin } from './login-checks.ts';
import type { Config } from './schema.ts';

/** Settings that are each valid, but not together. */
export function* crossChecks(config: Config, folder: string, file: string | undefined): Iterable<Problem> {
  const { listen, ops, store, secret, issuers, upstreams, admin } = config;
  if (store.redis !== undefined && !secret) {
    yield {
      path: ['store', 'redis'],
      message: 'replicas must share a secret',
      fix: 'Add "secret: ${GATEHOUSE_SECRET}".',
    };
  }
  if (listen.port !== 0 && listen.port === ops.port) {
    yield { path: ['ops', 'port'], message: 'metrics and probes need a port apart from the public one' };
  }
  for (const [index, { issuer }] of issuers.entries()) {
    if (issuers.findIndex((each) => each.issuer === issuer) < index) {
      yield { path: ['issuers', index, 'issuer'], message: 'this issuer is listed twice' };
    }
  }
  const { webhook } = config.approvals;
  if (webhook?.format === 'json' && !webhook.secret) {
    const message = 'without a secret, the receiver cannot tell who sent a message';
    yield { path: ['approvals', 'webhook'], message, fix: 'Add "secret: ${WEBHOOK_SECRET}".', warning: true };
  }
  yield* issuerProblems(issuers);
  const now = Date.now();
  yield* checkKeys(config, now);
  for (const [index, { until, role }] of config.rules.entries())
    if (until !== undefined)
      yield* checkUntil(until, now, ['rules', index, 'until'], 'rule', `that grants ${role?.join(', ')}`);
  yield* checkListed(config, admin?.signIn?.issuer, ['admin', 'signIn', 'issuer']);
  yield* checkListed(config, config.login?.issuer, ['login', 'issuer']);
  yield* checkLogin(config);

  const files = { folder, dataDir: resolve(folder, config.dataDir), config: file && resolve(file) };
  yield* checkAddresses(config);
  for (const [name, options] of Object.entries(upstreams)) {
    yield* checkUpstream(config, name, options);
    for (const problem of serverProblems(name, options, files, upstreams))
      yield { ...problem, path: ['upstreams', name, ...problem.path] };
  }
}

function* checkUpstream(
  config: Config,
  name: string,
  { url, tls, auth }: Config['upstreams'][string],
): Iterable<Problem> {
  const at = ['upstreams', name];
  if (tls && url && !/^https:/i.test(url)) yield { path: [...at, 'tls'], message: 'the url is not https' };
  if (/^\$[A-Z_][A-Z\d_]*$/.test(auth.bearer ?? '')) {
    const fix = 'Write ${NAME}, with braces, to read the environment.';
    yield {
      path: [...at, 'auth', 'bearer'],
      message: 'this is sent just as it is written',
      fix,
      warning: true,
    };
  }
  for (const [index, issuer] of auth.tokenExchange?.issuer.entries() ?? []) {
    yield* checkListed(config, issuer, [...at, 'auth', 'tokenExchange', 'issuer', index]);
  }
}

function* checkListed({ issuers }: Config, name: string | undefined, path: Path): Iterable<Problem> {
  const listed = issuers.map(({ issuer }) => issuer);
  if (name !== undefined && !listed.includes(name))
    yield { path, message: `${name} is not one of issuers`, fix: didYouMean(name, listed) };
}
