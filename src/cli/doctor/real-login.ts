import { createInterface } from 'node:readline';
import { SignInFailure } from '../../authorization/failure.ts';
import { personFrom } from '../../authorization/login/person.ts';
import { LoginProvider } from '../../authorization/login/provider.ts';
import { issuerOfClient } from '../../authorization/options.ts';
import type { Loaded } from '../../config/load.ts';
import { failed, passed, warned } from './report.ts';
import type { Finding, Report } from './report.ts';

/** Logs a person in as the gateway would, and shows the claims that the policy then reads. */
export async function tryLogin({ config, policy }: Loaded): Promise<Report> {
  const { login, issuers, publicUrl } = config;
  const loginAt = issuerOfClient(login, issuers);
  if (!login || !loginAt) throw new Error('--login needs login in the config.');
  const provider = new LoginProvider({ login, loginAt, publicUrl }, () => performance.now());
  await using stack = new AsyncDisposableStack();
  stack.defer(() => provider.close());
  const report = (findings: Finding[], principal?: Report['principal']) => ({
    sections: [{ subject: 'a real login', findings }],
    principal,
  });
  const refused = (check: string, { message }: SignInFailure, fix: string) =>
    failed(check, message, 'no refusal', fix);

  const started = await provider.start();
  if (started instanceof SignInFailure) return report([refused('login', started, 'Correct the issuer.')]);
  process.stderr.write(
    `Log in at\n\n${started.url}\n\nYou end on a page that fails. Paste its address here: `,
  );
  const lines = stack.adopt(createInterface(process.stdin), (each) => each.close());
  const pasted = String((await lines[Symbol.asyncIterator]().next()).value).trim();
  const made = await provider.finish(URL.parse(pasted)?.search ?? '', started.checks);
  if (made instanceof SignInFailure)
    return report([refused('login', made, 'Paste the whole address, within a minute.')]);

  const { claims, refreshToken } = made;
  const findings = Object.entries({ ...claims.userInfo, ...claims.idToken }).map(([name, value]) =>
    passed(`claim ${name}`, value),
  );
  const renewed = refreshToken && (await provider.renew(claims, refreshToken));
  const later =
    renewed &&
    (renewed.claims instanceof SignInFailure
      ? renewed.claims
      : personFrom(renewed.claims, issuers, login.requiredClaims));
  if (!later)
    findings.push(
      warned(
        'refresh',
        'no refresh token',
        'one',
        'Allow refresh tokens for this client, or each grant lasts a day.',
      ),
    );
  else if (later instanceof SignInFailure)
    findings.push(refused('refresh', later, 'Have the provider give the same claims at a refresh.'));
  else findings.push(passed('refresh', 'the provider confirms the person'));

  const person = personFrom(claims, issuers, login.requiredClaims);
  if (person instanceof SignInFailure)
    return report([
      ...findings,
      refused('person', person, 'Have the provider put that claim in the ID token or userinfo.'),
    ]);
  const { can: _, ...principal } = policy.resolve(person).principal;
  return report(findings, principal);
}
