import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ApprovalView, CountedPage, Drift, Me } from '../admin/types.ts';
import { claimDrafts } from './drafts.ts';
import { useLive, usePaged } from './live.ts';
import { AccessPage } from './pages/access/access.tsx';
import { ApprovalsPage } from './pages/approvals/approvals.tsx';
import { DecisionsPage } from './pages/decisions.tsx';
import { PeoplePage } from './pages/people/people.tsx';
import { PersonPage } from './pages/people/person.tsx';
import { RunPage } from './pages/runs/run.tsx';
import { RunsPage } from './pages/runs/runs.tsx';
import { SignInPage } from './pages/sign-in.tsx';
import { UpstreamsPage } from './pages/upstreams.tsx';
import { Overlays } from './parts/overlays.tsx';
import { Empty, Loading } from './parts/states.tsx';
import { Text } from './parts/text.tsx';
import { useSession } from './session.ts';
import { count, nameOf, sentence } from './words.ts';

const PAGES = {
  approvals: 'Approvals',
  runs: 'Runs',
  decisions: 'Decisions',
  people: 'People',
  upstreams: 'Upstreams',
  access: 'Access',
};
const NEED_VIEW = new Set(['people', 'upstreams', 'access']);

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
      {session.state === 'loading' && !session.problem && <Loading />}
      {session.state === 'loading' && session.problem && (
        <main>
          <Empty title="Trying again">{sentence(session.problem)}</Empty>
        </main>
      )}
      {session.state === 'elsewhere' && (
        <main>
          <Empty title="The console is at another address">
            It works only at <a href={`${session.origin}/admin${location.hash}`}>{session.origin}/admin</a>.
          </Empty>
        </main>
      )}
      {session.state === 'out' && <SignInPage {...session} onPaste={paste} />}
      {session.state === 'in' && (
        <Console key={nameOf(session.me.principal)} first={session.me} onSignOut={signOut} />
      )}
      <Overlays />
    </>
  );
}

/** Whatever was shown to one person, or typed by them, goes when someone else signs in or their permissions change. */
function Console({ first, onSignOut }: { first: Me; onSignOut: () => Promise<void> }) {
  const live = useLive<Me>('/me');
  const me = live.data ?? first;
  const { issuer, sub, permissions } = me.principal;
  const owner = JSON.stringify([issuer, sub, permissions]);
  useMemo(() => claimDrafts(owner), [owner]);
  return <Pages key={owner} me={me} isOffline={Boolean(live.failure)} onSignOut={onSignOut} />;
}

function Pages({ me, isOffline, onSignOut }: { me: Me; isOffline: boolean; onSignOut: () => Promise<void> }) {
  const { page, id } = useAddress();
  const approvals = usePaged<CountedPage<ApprovalView<string>>>('/approvals', { arguments: 'text' });
  const drift = useLive<CountedPage<Drift>>(me.may.view ? '/drift' : undefined).data;
  const held = approvals.data?.total ? count(approvals.data.total) : '';
  const badges: Record<string, string> = { approvals: held, upstreams: drift?.total ? '!' : '' };
  const isPastEnd = approvals.data?.items.length === 0 && !approvals.next;
  useEffect(() => {
    if (isPastEnd) approvals.previous?.();
  }, [isPastEnd, approvals.number]);
  const shown = NEED_VIEW.has(page) && !me.may.view ? undefined : page;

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
                <span class="count" title={name === 'upstreams' ? 'Definitions have changed' : 'Held calls'}>
                  {badges[name]}
                </span>
              )}
            </a>
          ))}
        </nav>
        <div class="account">
          <span class={isOffline ? 'pulse off' : 'pulse'} role="status">
            {isOffline ? 'Offline' : 'Live'}
          </span>
          <span class="clip" title={`Roles: ${me.principal.roles.join(', ') || 'none'}`}>
            <Text>{nameOf(me.principal)}</Text>
          </span>
          <button class="quiet" onClick={() => void onSignOut()}>
            Sign out
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        {!shown && (
          <Empty title="This page needs gatehouse:view">
            Your roles are: {me.principal.roles.join(', ') || 'none'}.
          </Empty>
        )}
        {page === 'approvals' && <ApprovalsPage key={approvals.number} list={approvals} id={id} me={me} />}
        {page === 'runs' && (id ? <RunPage key={id} id={id} me={me} /> : <RunsPage me={me} />)}
        {page === 'decisions' && <DecisionsPage me={me} />}
        {shown === 'people' && (id ? <PersonPage key={id} id={id} me={me} /> : <PeoplePage />)}
        {shown === 'upstreams' && <UpstreamsPage drift={drift} />}
        {shown === 'access' && <AccessPage me={me} tab={id} drift={drift} />}
      </main>
    </>
  );
}
