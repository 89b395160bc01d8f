import type { Me, PersonView } from '../../../admin/types.ts';
import { api, controlPath } from '../../api.ts';
import { useLive } from '../../live.ts';
import { confirmed, report } from '../../parts/overlays.tsx';
import { Heading, Loaded } from '../../parts/states.tsx';
import { Halts, Status } from '../../parts/status.tsx';
import { Code, Person, Relative, Text } from '../../parts/text.tsx';
import { Budgets, Marks } from '../../parts/usage.tsx';
import { nameOf } from '../../words.ts';
import { explainLink } from '../access/explain.tsx';
import { Grounds } from '../access/explanation.tsx';
import { DecisionList } from '../decisions.tsx';
import { RunList } from '../runs/runs.tsx';
import { Grants } from './grants.tsx';
import { LinkedAccounts } from './links.tsx';

export function PersonPage({ id, me }: { id: string; me: Me }) {
  const live = useLive<PersonView>(`/people/${id}`);
  return (
    <>
      <a class="back" href="#/people">
        ← All people
      </a>
      <Loaded live={live}>
        {(person) => (
          <>
            <Heading
              title={<Person who={person.principal} />}
              about={<Text>{`${person.principal.sub} at ${person.principal.issuer}`}</Text>}
            >
              {me.may.operate && <PersonActions person={person} onChange={live.refresh} />}
            </Heading>
            <div class="panels">
              {person.callers.map((caller) => (
                <Client key={caller.id} {...caller} />
              ))}
              <Budgets
                budgets={person.budgets}
                none="No budget per window applies. Each run shows its own."
              />
              <Marks marks={person.marks} />
            </div>
            <Grants of={person.principal} me={me} />
            <LinkedAccounts of={person.principal} me={me} />
            <h2 class="section">Refusals</h2>
            <DecisionList
              query={{ person: id, verdict: 'refused', limit: '10' }}
              me={me}
              none="No recent refusals"
            />
            <h2 class="section">Runs</h2>
            <RunList query={{ person: id, limit: '10' }} none="No recent runs" />
          </>
        )}
      </Loaded>
    </>
  );
}

/** What the policy makes of the latest token that came through one client. */
function Client({ id, principal, roles, halts, seenAt, tokenId, explained }: PersonView['callers'][number]) {
  return (
    <section class="card explanation">
      <h2>
        <Text>{principal.client ?? 'No client named'}</Text> {halts[0] && <Status status={halts[0].state} />}
      </h2>
      <Halts halts={halts} />
      <div>
        <h3>Roles</h3>
        <p>{roles.join(', ') || 'None.'}</p>
      </div>
      <Grounds {...explained} />
      <p class="muted small">
        {seenAt && (
          <>
            Token <Code>{tokenId}</Code>, seen <Relative at={seenAt} />.{' '}
            <a href={explainLink({ caller: id })}>Explain a call</a>
          </>
        )}
      </p>
    </section>
  );
}

function PersonActions({
  person: { id, principal, callers },
  onChange,
}: {
  person: PersonView;
  onChange: () => void;
}) {
  const { issuer, sub } = principal;
  const name = nameOf(principal);
  const own = callers.flatMap(({ halts }) => halts).filter(({ covers }) => covers !== 'others');
  const has = (state: string) => own.some((halt) => halt.state === state && halt.covers === 'person');
  const put = async (kind: string, effect: object, done: string) =>
    report(
      await api('PUT', controlPath(`${kind}-${id}`), { body: { match: { issuer, sub }, ...effect } }),
      done,
    );

  const pause = () => put('pause', { paused: true }, `Paused every agent of ${name}.`);
  async function cutOff() {
    const text = `${name} loses every role within a second, on every upstream and in this console, until an operator resumes them.`;
    if (await confirmed({ title: 'Cut off this caller?', text, action: 'Cut off caller' }))
      await put('cut-off', { deny: true }, `Cut off ${name}.`);
  }
  async function resume() {
    const text = `This lifts each pause, stop and cut-off that is on ${name} alone. Wider controls stay.`;
    if (!(await confirmed({ title: 'Resume this caller?', text, action: 'Resume caller' }))) return;
    for (const control of new Set(own.map((halt) => halt.control)))
      if (!report(await api('DELETE', controlPath(control)), `Lifted the controls on ${name} alone.`)) return;
  }

  const press = (action: () => Promise<unknown>) => () => void action().then(onChange);
  return (
    <>
      <button disabled={has('paused')} onClick={press(pause)}>
        Pause
      </button>
      <button disabled={own.length === 0} onClick={press(resume)}>
        Resume
      </button>
      <button class="danger" disabled={has('denied')} onClick={press(cutOff)}>
        Cut off
      </button>
    </>
  );
}
