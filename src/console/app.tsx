import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApprovalView, CountedPage, Drift, Me, Page } from '../admin/types.ts';
import { useLive, usePaged } from './live.ts';
import { AccessPage } from './pages/access.tsx';
import { ApprovalsPage } from './pages/approvals.tsx';
import { DecisionsPage } from './pages/decisions.tsx';
import { RunPage } from './pages/run.tsx';
import { RunsPage } from './pages/runs.tsx';
import { SignInPage } from './pages/sign-in.tsx';
import { Overlays } from './parts/overlays.tsx';
import { Loading } from './parts/states.tsx';
import { Text } from './parts/text.tsx';
import { useSession } from './session.ts';
import { nameOf } from './words.ts';

const PAGES = { approvals: 'Approvals', runs: 'Runs', decisions: 'Decisions', access: 'Access' };

function useAddress(): { page: keyof typeof PAGES; id: string | undefined } {
  const [, redraw] = useState({});
  useEffect(() => {
    const onHash = () => redraw({});
    addEventListener('hashchange', onHash);
    return () => removeEventListener('hashchange', onHash);
  }, []);
  const [, page = '', id] = /^#\/(\w+)(?:\/([\w-]+))?/.exec(location.hash) ?? [];
  return Object.hasOwn(PAGES, page)
    ? { page: page as keyof typeof PAGES, id }
    : { page: 'approvals', id: undefined };
}

export function App() {
  const { session, paste, signOut } = useSession();
  return (
    <>
      {session.state === 'loading' && <Loading />}
      {session.state === 'out' && <SignInPage {...session} onPaste={paste} />}
      {session.state === 'in' && (
        <Console key={nameOf(session.me.principal)} first={session.me} onSignOut={signOut} />
      )}
      <Overlays />
    </>
  );
}

function Console({ first, onSignOut }: { first: Me; onSignOut: () => Promise<void> }) {
  const { page, id } = useAddress();
  // Roles change with the config, and another tab can change who is signed in.
  const live = useLive<Me>('/me');
  const me = live.data ?? first;
  const approvals = usePaged<Page<ApprovalView<string>>>('/approvals', { arguments: 'text' });
  const drift = useLive<CountedPage<Drift>>(me.may.view ? '/drift' : undefined).data;
  const held = approvals.data?.items.length
    ? `${approvals.data.items.length}${approvals.next ? '+' : ''}`
    : '';
  const badges: Record<string, string> = { approvals: held, access: drift?.total ? '!' : '' };

  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${held && `(${held}) `}${PAGES[page]} · Gatehouse`;
  }, [page, held]);
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [page, id]);

  return (
    <>
      <header class="bar">
        <a class="brand" href="#/approvals">
          <img src="/admin/icon.svg" alt="" width={26} height={26} />
          Gatehouse
        </a>
        <nav aria-label="Pages">
          {Object.entries(PAGES).map(([name, title]) => (
            <a key={name} href={`#/${name}`} aria-current={name === page ? 'page' : undefined}>
              {title}
              {badges[name] && (
                <span class="count" title={name === 'access' ? 'Definitions have changed' : 'Held calls'}>
                  {badges[name]}
                </span>
              )}
            </a>
          ))}
        </nav>
        <div class="account">
          <span class={live.failure ? 'pulse off' : 'pulse'} role="status">
            {live.failure ? 'Offline' : 'Live'}
          </span>
          <span class="clip" title={`Roles: ${me.principal.roles.join(', ') || 'none'}`}>
            <Text>{nameOf(me.principal)}</Text>
          </span>
          <button class="quiet" onClick={() => void onSignOut()}>
            Sign out
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1} key={`${me.principal.issuer} ${me.principal.sub}`}>
        {page === 'approvals' && <ApprovalsPage key={approvals.number} list={approvals} id={id} />}
        {page === 'runs' && (id ? <RunPage key={id} id={id} me={me} /> : <RunsPage me={me} />)}
        {page === 'decisions' && <DecisionsPage me={me} />}
        {page === 'access' && <AccessPage me={me} tab={id} drift={drift} />}
      </main>
    </>
  );
}
