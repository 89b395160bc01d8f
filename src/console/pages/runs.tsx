import type { Me, Page, RunView } from '../../admin/types.ts';
import { useDraft } from '../drafts.ts';
import { usePaged } from '../live.ts';
import { Choice } from '../parts/fields.tsx';
import { Empty, Heading } from '../parts/states.tsx';
import { List } from '../parts/table.tsx';
import { Badge, Person, Relative, Text } from '../parts/text.tsx';
import { count, sentence } from '../words.ts';

const STATES = { '': 'All', open: 'Open', stopped: 'Stopped', closed: 'Closed', abandoned: 'Abandoned' };
const TONES = {
  open: 'good',
  paused: 'warn',
  stopped: 'bad',
  denied: 'bad',
  closed: 'plain',
  abandoned: 'plain',
} as const;
const COLUMNS = {
  Caller: '',
  State: 'w2',
  Client: 'w3',
  Upstream: 'w2',
  Calls: 'w1 number',
  Refused: 'w1 number',
  'Last seen': 'w2 number',
};

export function RunState({ run: { state, halts } }: { run: RunView }) {
  const halt = halts.find((each) => each.state !== 'paused') ?? halts[0];
  const shown = state === 'open' && halt ? halt.state : state;
  return <Badge tone={TONES[shown]}>{sentence(shown)}</Badge>;
}

export function RunsPage({ me }: { me: Me }) {
  const state = useDraft('runs state');
  const list = usePaged<Page<RunView>>('/runs', { state: state.value }, (run) => run.id);
  const about = me.may.view
    ? 'Each session of an agent, or stretch of calls without one, newest first.'
    : "The runs of your own agents. Seeing everyone's needs gatehouse:view.";
  const empty = (
    <Empty title={state.value ? `No ${state.value} runs` : 'No runs yet'}>
      A run begins when an agent connects or makes a call.
    </Empty>
  );
  return (
    <>
      <Heading title="Runs" about={about}>
        <Choice label="State" draft={state} options={STATES} />
      </Heading>
      <List list={list} columns={COLUMNS} empty={empty}>
        {(run) => (
          <tr key={run.id} class="linked">
            <td>
              <a href={`#/runs/${run.id}`}>
                <Person who={run.principal} />
              </a>
            </td>
            <td>
              <RunState run={run} />
            </td>
            <td>
              <Text>{run.principal.client ?? '–'}</Text>
            </td>
            <td>{run.upstream}</td>
            <td class="number" data-unit="calls">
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
    </>
  );
}
