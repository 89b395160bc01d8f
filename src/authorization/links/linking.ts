import { MINUTE } from '../../core/clock.ts';
import { describeError } from '../../core/log.ts';
import { Repeater } from '../../supervision/repeater.ts';
import type { SignInServices } from '../services.ts';
import { reseal } from './link-records.ts';
import { LinkTokens } from './link-tokens.ts';
import { Links } from './links.ts';

/** All of linked accounts but the pages. A reload can add `auth.link`, so it is there wherever `login` is. */
export function buildLinking(services: SignInServices) {
  const links = new Links(services);
  const tokens = new LinkTokens(links, services);
  const onError = (error: unknown) =>
    services.log.warn(
      { error: describeError(error) },
      'links are not yet sealed with the new secret, so keep the old one listed',
    );
  // During a rotation, replicas that have not restarted yet still seal with the old secret.
  const resealing = new Repeater(MINUTE, () => reseal(links.records.sealed, services), onError);
  if (services.keyring.keys('links').length > 1) void resealing.run();
  return { links, tokens, close: () => Promise.all([resealing.stop(), tokens.close()]) };
}

export type Linking = ReturnType<typeof buildLinking>;
