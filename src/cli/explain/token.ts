import { adminAudiences, audiencesOf } from '../../config/schema.ts';
import type { Config } from '../../config/schema.ts';
import type { Identity } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { Tokens } from '../../identity/tokens.ts';
import { identityServices } from '../identity-services.ts';
import { showProgress } from '../terminal.ts';
import { readToken } from '../token-input.ts';

/** Verifies a token as the gate does, and names the upstreams that it is meant for. */
export async function verifyToken(
  file: string,
  config: Config,
): Promise<{ identity: Identity; upstreams: string[] }> {
  const authorization = `Bearer ${await readToken(file)}`;
  const names = Object.keys(config.upstreams);
  const tokens = new Tokens(config.issuers, identityServices(config));
  tokens.keys.set(config.keys);
  try {
    showProgress('Verifying the token');
    const token = await tokens.verify(authorization, [
      ...names.flatMap((name) => audiencesOf(config, name)),
      ...adminAudiences(config),
    ]);
    if (token instanceof Refusal)
      throw new Error(
        `${token.reason}: ${token.message}\nRun "gatehouse doctor --token" for more, or use --claims.`,
      );
    const upstreams: string[] = [];
    for (const name of names)
      if (!((await tokens.verify(authorization, audiencesOf(config, name))) instanceof Refusal))
        upstreams.push(name);
    return { identity: token.identity, upstreams };
  } finally {
    showProgress('');
    tokens.close();
  }
}
