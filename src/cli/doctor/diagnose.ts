import type { Loaded } from '../../config/load.ts';
import { Issuers } from '../../identity/issuers.ts';
import { identityServices } from '../identity-services.ts';
import { checkIssuers } from './issuers.ts';
import { checkKeyLifetimes } from './keys.ts';
import { checkLinks } from './links.ts';
import { checkLogin } from './login.ts';
import { checkPublicUrl } from './public-url.ts';
import type { Report } from './report.ts';
import { checkStorage } from './storage.ts';
import { checkToken } from './token.ts';
import { checkUpstreams } from './upstreams.ts';

/** Every check at once, so that the slowest sets the time. */
export async function diagnose(loaded: Loaded, token?: string, upstream?: string): Promise<Report> {
  const { config } = loaded;
  const names = upstream === undefined ? Object.keys(config.upstreams) : [upstream];
  const issuers = new Issuers(config.issuers, identityServices(config));
  const [verdict, ...sections] = await Promise.all([
    token === undefined ? undefined : checkToken(token, issuers, loaded, upstream),
    checkIssuers(issuers, config),
    checkLogin(config),
    checkPublicUrl(config, names),
    checkUpstreams(loaded, names),
    checkLinks(loaded, names),
    checkStorage(config),
  ]).finally(() => issuers.close());
  return {
    sections: [...checkKeyLifetimes(config), ...sections.flat(), ...(verdict?.sections ?? [])],
    principal: verdict?.principal,
  };
}
