import { existsSync, mkdtempDisposableSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createGatehouse } from '../app.ts';
import type { AuditRecord } from '../app.ts';
import { startCasesServer } from './cases-server.ts';
import { demoConfig } from './config.ts';
import { claimsOf, startIssuer } from './issuer.ts';
import { serveOnLoopback } from './loopback.ts';

export type Demo = Awaited<ReturnType<typeof startDemo>>;

export interface DemoOptions {
  readonly port?: number;
  /** Where to write the config while the demo runs. */
  readonly config?: string;
}

/** The real gateway between a token issuer and two sample servers, all on loopback, with its data in a temporary folder. */
export async function startDemo(stack: AsyncDisposableStack, options: DemoOptions) {
  if (options.config !== undefined && existsSync(options.config))
    throw new Error(`${options.config} exists. The demo writes a config of its own, so name a new file.`);
  if (options.config !== undefined && !existsSync(dirname(options.config)))
    throw new Error(`there is no folder ${dirname(options.config)} to write the demo's config in.`);
  const folder = stack.use(mkdtempDisposableSync(join(tmpdir(), 'gatehouse-demo-'))).path;

  // The public URL is part of the config, so its port is found first.
  const placeholder = await serveOnLoopback();
  const port = options.port ?? placeholder.port;
  const publicUrl = `http://127.0.0.1:${port}`;
  const issuer = stack.use(await startIssuer(publicUrl));
  const cases = stack.use(await startCasesServer(publicUrl));
  await placeholder[Symbol.asyncDispose]();

  const configFile = options.config ?? join(folder, 'gatehouse.yaml');
  const config = demoConfig(port, issuer.origin, cases.url, folder);
  writeFileSync(configFile, config, { flag: 'wx' });
  stack.defer(() => rmSync(configFile, { force: true }));
  const listeners = new Set<(record: AuditRecord) => void>();
  const gatehouse = await createGatehouse(configFile, {
    onAudit: (record) => listeners.forEach((listener) => listener(record)),
  });
  stack.defer(() => gatehouse.close());
  const { opsUrl } = await gatehouse.listen();

  const tokenFor = (sub: string, client: string, path = '/mcp') =>
    issuer.sign({
      ...claimsOf(sub),
      client_id: client,
      aud: publicUrl + path,
    });
  return { publicUrl, opsUrl, configFile, tokenFor, listeners };
}
