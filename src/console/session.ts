import { useEffect, useState } from 'preact/hooks';
import type { Me, SignInOffer } from '../admin/types.ts';
import { api, send, sessionEnded } from './api.ts';
import { forgetDrafts } from './drafts.ts';
import { confirmed, notify } from './parts/overlays.tsx';
import { nameOf } from './words.ts';

export type SessionState =
  | { readonly state: 'loading' }
  | { readonly state: 'in'; readonly me: Me }
  | { readonly state: 'out'; readonly issuer: string | undefined; readonly problem: string | undefined };

const LINK = '#token=';

/** The token of a `#token=` link. It leaves the address bar and the tab's history before anything is sent. */
function takeLinkedToken(): string | undefined {
  if (!location.hash.startsWith(LINK)) return undefined;
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token') ?? '';
  history.replaceState(null, '', '/admin#/approvals');
  return token;
}

/** Gives why the token was not taken, if it was not. */
async function present(pasted: string, replace: boolean): Promise<string | undefined> {
  const token = pasted.replaceAll(/^\s*["']?(authorization:\s*)?(bearer\s+)?|["'\s]/gi, '');
  if (!/^[!-~]+$/.test(token)) return 'that is not a token.';
  const answer = await send('POST', replace ? '/session?replace=true' : '/session', { token });
  if (answer.ok) return undefined;
  if (answer.error !== 'already_signed_in') return answer.message;
  const question = { title: 'Switch account?', text: answer.message, action: 'Switch account' };
  return (await confirmed(question)) ? present(token, true) : undefined;
}

export function useSession() {
  const [standing, setStanding] = useState<SessionState>({ state: 'loading' });

  async function look(problem?: string, byLink = false): Promise<void> {
    const [me, offer] = await Promise.all([api<Me>('GET', '/me'), send<SignInOffer>('GET', '/session')]);
    const { issuer, failure } = offer.ok ? offer.body : { issuer: undefined, failure: offer.message };
    const trouble = problem ?? failure;
    if (!me.ok) {
      const why = me.error === 'missing_token' ? undefined : me.message;
      return setStanding({ state: 'out', issuer, problem: trouble ?? why });
    }
    setStanding({ state: 'in', me: me.body });
    if (trouble) notify(trouble, 'bad');
    // Anyone can send a link, and the bar may have room for only the start of a name.
    else if (byLink) notify(`you are signed in as ${nameOf(me.body.principal)}.`, 'good');
  }

  useEffect(() => {
    const follow = async (token: string | undefined) =>
      token === undefined ? look() : look(await present(token, false), true);
    const onHash = () => void (location.hash.startsWith(LINK) && follow(takeLinkedToken()));
    void follow(takeLinkedToken());
    addEventListener('hashchange', onHash);
    return () => removeEventListener('hashchange', onHash);
  }, []);

  useEffect(() => {
    if (standing.state !== 'in') return undefined;
    const onEnd = () => void look('your session has ended.');
    sessionEnded.addEventListener('end', onEnd, { once: true });
    return () => sessionEnded.removeEventListener('end', onEnd);
  }, [standing]);

  return {
    standing,
    paste: async (token: string) => look(await present(token, true)),
    signOut: async () => {
      const answer = await send('DELETE', '/session');
      if (!answer.ok) return notify(answer.message, 'bad');
      forgetDrafts();
      location.reload();
    },
  };
}
