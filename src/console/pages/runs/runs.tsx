import type { Me, Page, RunView } from '../../../admin/types.ts';
import { useDraft } from '../../drafts.ts';
import { usePaged, useSettled } from '../../live.ts';
import { Choice, Field } from '../../parts/fields.tsx';
import { Empty, Heading } from '../../parts/states.tsx';
import { Status, STATUS_NAMES } from '../../parts/status.tsx';
import { List } from '../../parts/table.tsx';
import { Person, Relative, Text } from '../../parts/text.tsx';
import { count } from '../../words.ts';

const COLUMNS = {
  Caller: '',
  State: 'w2',
  Client: 'w3',
  Upstream: 'w2',
  Calls: 'w1 number',
  Refused: 'w1 number',
  'Last seen': 'w2 number',
};

export function RunsPage({ me }: { me: Me }) {
  const [status, search] = [useDraft('runs status'), useDraft('runs search')];
  const query = { status: status.value, search: useSettled(search.value) };
  const about = me.may.view
    ? 'Each session of an agent, or stretch of calls without one, newest first.'
    : "The runs of your own agents. Seeing everyone's needs gatehouse:view.";
  return (
    <>
      <Heading title="Runs" about={about} />
      <div class="filters">
        <Field label="Search" draft={search} hint="Caller, client or upstream" />
        <Choice label="State" draft={status} options={{ '': 'All', ...STATUS_NAMES }} />
      </div>
      <RunList query={query} none={query.status || query.search ? 'No run matches' : 'No runs yet'} />
    </>
  );
}

export function RunList({ query, none }: { query: Record<string, string>; none: string }) {
  const list = usePaged<Page<RunView>>('/runs', query, (run) => run.id);
  const empty = <Empty title={none}>A run begins when an agent connects or makes a call.</Empty>;
  return (
    <List list={list} columns={COLUMNS} empty={empty}>
      {(run) => (
        <tr key={run.id} class="linked">
          <td>
            <a href={`#/runs/${run.id}`}>
              <Person who={run.principal} />
            </a>
          </td>
          <td>
            <Status status={run.status} />
          </td>
          <td>
            <Text>{run.principal.client ?? '–'}</Text>
          </td>
          <td>{run.upstream}</td>
          <td class="number" data-unit={run.calls === 1 ? 'call' : 'calls'}>
            {count(run.calls)}
          </td>
          <td class={run.refusals > 0 ? 'number alarm' : 'number muted'} data-unit="refused">
            {count(run.refusals)}
          </td>
          <td class="number muted">
            <Relative at={run.lastSeenAt} />
          </td>
        </tr>
      )}
    </List>
  );
}
