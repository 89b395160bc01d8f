import { useEffect, useState } from 'preact/hooks';
import type { Me, SignInOffer } from '../admin/types.ts';
import { api, isPassing, send, sessionEnded } from './api.ts';
import { forgetDrafts } from './drafts.ts';
import { confirmed, notify } from './parts/overlays.tsx';
import { nameOf } from './words.ts';

export type SessionState =
  | { readonly state: 'loading'; readonly problem?: string }
  | { readonly state: 'elsewhere'; readonly origin: string }
  | { readonly state: 'in'; readonly me: Me }
  | { readonly state: 'out'; readonly issuer: string | undefined; readonly problem: string | undefined };

const LINK = '#token=';
const RETRY_MS = 1000;

/** The token of a `#token=` link. It leaves the address bar and the tab's history before anything is sent. */
function takeLinkedToken(): string | undefined {
  if (!location.hash.startsWith(LINK)) return undefined;
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token') ?? '';
  history.replaceState(null, '', '/admin#/approvals');
  return token;
}

/** Signs in with a pasted token. Resolves with the reason if it was refused. */
async function submitToken(pasted: string, replace: boolean): Promise<string | undefined> {
  const token = pasted.replaceAll(/^\s*["']?(authorization:\s*)?(bearer\s+)?|["'\s]/gi, '');
  if (!/^[!-~]+$/.test(token)) return 'that is not a token.';
  const answer = await send('POST', replace ? '/session?replace=true' : '/session', { token });
  if (answer.ok) return undefined;
  if (answer.error !== 'already_signed_in') return answer.message;
  const question = { title: 'Switch account?', text: answer.message, action: 'Switch account' };
  return (await confirmed(question)) ? submitToken(token, true) : undefined;
}

export function useSession() {
  const [session, setSession] = useState<SessionState>({ state: 'loading' });

  async function refresh(problem?: string, byLink = false): Promise<void> {
    const [me, offer] = await Promise.all([api<Me>('GET', '/me'), send<SignInOffer>('GET', '/session')]);
    const origin = offer.ok ? offer.body.origin : undefined;
    if (origin && origin !== location.origin) return setSession({ state: 'elsewhere', origin });
    const trouble = problem ?? (offer.ok ? offer.body.failure : undefined);
    const fault = me.ok ? undefined : isPassing(me) ? me : offer.ok ? undefined : offer;
    if (fault) {
      setSession({ state: 'loading', problem: fault.message });
      return void setTimeout(() => void refresh(trouble, byLink), RETRY_MS);
    }
    const issuer = offer.ok ? offer.body.issuer : undefined;
    if (!me.ok) {
      const why = me.error === 'missing_token' ? undefined : me.message;
      return setSession({ state: 'out', issuer, problem: trouble ?? why });
    }
    setSession({ state: 'in', me: me.body });
    if (trouble) notify(trouble, 'bad');
    // Anyone can send a sign-in link, so the account is named in full: the top bar may cut it short.
    else if (byLink) notify(`you are signed in as ${nameOf(me.body.principal)}.`, 'good');
  }

  useEffect(() => {
    const follow = async (token: string | undefined) =>
      token === undefined ? refresh() : refresh(await submitToken(token, false), true);
    const onHash = () => void (location.hash.startsWith(LINK) && follow(takeLinkedToken()));
    void follow(takeLinkedToken());
    addEventListener('hashchange', onHash);
    return () => removeEventListener('hashchange', onHash);
  }, []);

  useEffect(() => {
    if (session.state !== 'in') return undefined;
    const onEnd = () => void refresh('your session has ended.');
    sessionEnded.addEventListener('end', onEnd, { once: true });
    return () => sessionEnded.removeEventListener('end', onEnd);
  }, [session]);

  return {
    session,
    paste: async (token: string) => refresh(await submitToken(token, true)),
    signOut: async () => {
      const answer = await send('DELETE', '/session');
      if (!answer.ok) return notify(answer.message, 'bad');
      forgetDrafts();
      location.reload();
    },
  };
}
