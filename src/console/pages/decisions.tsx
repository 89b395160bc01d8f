import type { DecisionChart, DecisionPage, Me } from '../../admin/types.ts';
import { withQuery } from '../api.ts';
import { useChoice, useDraft } from '../drafts.ts';
import { useLive, usePaged, useSettled } from '../live.ts';
import { Chart } from '../parts/chart.tsx';
import { Choice, Field, Select } from '../parts/fields.tsx';
import { Empty, Heading, Loaded } from '../parts/states.tsx';
import { CallCells, List } from '../parts/table.tsx';
import { Person, Text } from '../parts/text.tsx';
import { dayAndTime } from '../words.ts';
import { explainCall } from './access/explain.tsx';
import { Observed } from './observed.tsx';

const VERDICTS = { '': 'All', allowed: 'Allowed', held: 'Held', refused: 'Refused' };
const RANGES = { '': '1 hour', '6h': '6 hours', '24h': '24 hours' };
const COLUMNS = { Time: 'w3', Caller: '', Capability: '', Outcome: 'third', Upstream: 'w1' };

export function DecisionsPage({ me }: { me: Me }) {
  const range = useDraft('decisions range');
  const verdict = useDraft('decisions verdict');
  const upstream = useChoice('decisions upstream', me.upstreams);
  const search = useDraft('decisions search');
  const query = { verdict: verdict.value, upstream: upstream.value, search: useSettled(search.value) };
  const minutes = `${60 * (Number.parseInt(range.value, 10) || 1)}`;
  const chart = useLive<DecisionChart>(
    me.may.view ? withQuery('/decisions/chart', { ...query, minutes }) : undefined,
  );
  const about = me.may.view
    ? 'What the gate allowed and refused lately. The audit trail has every decision.'
    : "Your own agents' recent calls. Seeing everyone's needs gatehouse:view.";

  return (
    <>
      <Heading title="Decisions" about={about}>
        {me.may.view && <Choice label="Range of the chart" draft={range} options={RANGES} />}
      </Heading>
      {me.may.view && (
        <section class="card chart">
          <Loaded live={chart}>{(data) => <Chart {...data} />}</Loaded>
        </section>
      )}
      {me.may.view && <Observed />}
      <div class="filters">
        <Field label="Search" draft={search} hint="Capability, caller, client or reason" />
        {me.upstreams.length > 1 && (
          <Select label="Upstream" draft={upstream} all="All" options={me.upstreams} />
        )}
        <Choice label="Verdict" draft={verdict} options={VERDICTS} />
      </div>
      <DecisionList
        query={query}
        me={me}
        none={Object.values(query).some(Boolean) ? 'Nothing matches' : 'No decisions yet'}
      />
    </>
  );
}

export function DecisionList({ query, me, none }: { query: Record<string, string>; me: Me; none: string }) {
  const list = usePaged<DecisionPage>('/decisions', query, (decision) => decision.id);
  const { items = [], completeSince = 0 } = list.data ?? {};
  const gap = completeSince > 0 && (
    <>
      Calls from before {dayAndTime(completeSince)} may be missing. Each person's latest are kept, and{' '}
      <code>gatehouse audit search</code> finds all.
    </>
  );
  const firstOlder = items.find(({ at }) => at < completeSince);
  return (
    <>
      <List
        list={list}
        columns={COLUMNS}
        empty={<Empty title={none}>{gap || 'Each call that is allowed or refused appears here.'}</Empty>}
      >
        {(decision) => [
          decision === firstOlder && (
            <tr key="gap" class="gap wrap">
              <td colSpan={5}>{gap}</td>
            </tr>
          ),
          <tr key={decision.id} class={decision.verdict}>
            <td class="muted">
              <a href={decision.run && `#/runs/${decision.run}`} title={decision.run && 'Open the run'}>
                {dayAndTime(decision.at)}
              </a>
            </td>
            <td>
              <a
                href={
                  me.may.view && decision.caller ? `#/people/${decision.caller.split('.')[0]}` : undefined
                }
              >
                <Person who={decision} />
              </a>{' '}
              <span class="muted small">
                <Text>{decision.client}</Text>
              </span>
            </td>
            <CallCells call={decision} times={decision.count} why={explainCall(me, decision)} />
            <td>{decision.upstream}</td>
          </tr>,
        ]}
      </List>
      {gap && items.length > 0 && !firstOlder && !list.next && <p class="muted small">{gap}</p>}
    </>
  );
}
