import type { ChartPoint, RecentDecision, Me, Page } from '../../admin/types.ts';
import { useDraft } from '../drafts.ts';
import { useLive, usePaged, useSettled } from '../live.ts';
import { Chart } from '../parts/chart.tsx';
import { Choice, Field, Select } from '../parts/fields.tsx';
import { Empty, Heading, Loaded } from '../parts/states.tsx';
import { CallCells, List } from '../parts/table.tsx';
import { Person, Text } from '../parts/text.tsx';
import { dateAndTime, timeOfDay } from '../words.ts';

const VERDICTS = { '': 'All', allowed: 'Allowed', refused: 'Refused' };
const RANGES = { '': '1 hour', '6h': '6 hours', '24h': '24 hours' };
const COLUMNS = { Time: 'w1', Caller: '', Capability: '', Outcome: 'third', Client: 'w3', Upstream: 'w1' };

export function DecisionsPage({ me }: { me: Me }) {
  const range = useDraft('decisions range');
  const verdict = useDraft('decisions verdict');
  const upstream = useDraft('decisions upstream');
  const search = useDraft('decisions search');
  const query = { verdict: verdict.value, upstream: upstream.value, search: useSettled(search.value) };
  const list = usePaged<Page<RecentDecision>>('/decisions', query, (decision) => decision.id);
  const chart = useLive<Page<ChartPoint>>(
    me.may.view ? `/decisions/chart?minutes=${60 * (Number.parseInt(range.value, 10) || 1)}` : undefined,
  );
  const about = me.may.view
    ? 'What the gate allowed and refused lately. The audit trail has every decision.'
    : "Your own agents' recent calls. Seeing everyone's needs gatehouse:view.";
  const empty = Object.values(query).some(Boolean) ? (
    <Empty title="Nothing matches">No recent decision fits these filters.</Empty>
  ) : (
    <Empty title="No decisions yet">Each call that is allowed or refused appears here.</Empty>
  );

  return (
    <>
      <Heading title="Decisions" about={about}>
        {me.may.view && <Choice label="Range of the chart" draft={range} options={RANGES} />}
      </Heading>
      {me.may.view && (
        <section class="card chart">
          <Loaded live={chart}>{({ items }) => <Chart points={items} />}</Loaded>
        </section>
      )}
      <div class="filters">
        <Field label="Search" draft={search} hint="Capability, caller, client or reason" />
        {me.upstreams.length > 1 && (
          <Select label="Upstream" draft={upstream} all="All" options={me.upstreams} />
        )}
        <Choice label="Verdict" draft={verdict} options={VERDICTS} />
      </div>
      <List list={list} columns={COLUMNS} empty={empty}>
        {(decision) => (
          <tr key={decision.id} class={decision.run ? `${decision.verdict} linked` : decision.verdict}>
            <td class="muted" title={dateAndTime(decision.at)}>
              {timeOfDay(decision.at)}
            </td>
            <td>
              <a href={decision.run && `#/runs/${decision.run}`}>
                <Person who={decision} />
              </a>
            </td>
            <CallCells call={decision} times={decision.count} />
            <td>
              <Text>{decision.client ?? '–'}</Text>
            </td>
            <td>{decision.upstream}</td>
          </tr>
        )}
      </List>
    </>
  );
}
