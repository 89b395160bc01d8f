import type { CallSummary, Me, Page, RunDetailView } from '../../../admin/types.ts';
import { useLive, usePaged } from '../../live.ts';
import { Empty, Heading, Loaded } from '../../parts/states.tsx';
import { Halts, Status } from '../../parts/status.tsx';
import { Budgets, Marks } from '../../parts/usage.tsx';
import { CallCells, List } from '../../parts/table.tsx';
import { Person, Relative, Text } from '../../parts/text.tsx';
import { count, dateAndTime, dayAndTime } from '../../words.ts';
import { RunActions } from './run-actions.tsx';
import { explainCall } from '../access/explain.tsx';

const COLUMNS = { Began: 'w3', Capability: '', Outcome: 'half', Took: 'w1 number' };

export function RunPage({ id, me }: { id: string; me: Me }) {
  const live = useLive<RunDetailView>(`/runs/${id}`);
  return (
    <>
      <a class="back" href="#/runs">
        ← All runs
      </a>
      <Loaded live={live}>
        {(run) => (
          <>
            <Heading
              title={
                <a href={me.may.view ? `#/people/${run.person}` : undefined}>
                  <Person who={run.principal} />
                </a>
              }
              about={
                <Text>{`${run.principal.client ?? 'No client named'} on ${run.upstream}, since ${dateAndTime(run.openedAt)}`}</Text>
              }
            >
              <RunActions run={run} me={me} onChange={live.refresh} />
            </Heading>
            <div class="panels">
              <Summary run={run} />
              <Budgets budgets={run.budgets} none="No call has counted against a budget." />
              <Marks marks={run.marks} />
            </div>
            <Timeline run={run} me={me} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Summary({ run }: { run: RunDetailView }) {
  return (
    <section class="card">
      <h2>
        State <Status status={run.status} />
      </h2>
      <div class="totals">
        <p>
          <strong>{count(run.calls)}</strong> {run.calls === 1 ? 'call' : 'calls'}
        </p>
        <p>
          <strong class={run.refusals > 0 ? 'alarm' : ''}>{count(run.refusals)}</strong> refused
        </p>
      </div>
      <p class="muted small">
        Last seen <Relative at={run.lastSeenAt} />.{' '}
        {run.stoppedBy && (
          <>
            Stopped by <Person who={run.stoppedBy} />.
          </>
        )}
      </p>
      <Halts halts={run.halts} />
    </section>
  );
}

function Timeline({ run, me }: { run: RunDetailView; me: Me }) {
  const list = usePaged<Page<CallSummary>>(`/runs/${run.id}/calls`);
  const empty = <Empty title="No calls yet">Calls appear here within a second or two.</Empty>;
  return (
    <>
      <h2 class="section">
        Timeline <span class="muted">Of a long or very quick run, only the audit trail has every call.</span>
      </h2>
      <List list={list} columns={COLUMNS} empty={empty}>
        {(call) => (
          <tr key={`${call.at} ${call.turn}`} class={call.verdict}>
            <td class="muted">
              {dayAndTime(call.verdict === 'allowed' ? call.at - (call.durationMs ?? 0) : call.at)}
            </td>
            <CallCells
              call={call}
              why={explainCall(me, { ...call, caller: run.caller, upstream: run.upstream })}
            />
            <td class="number muted">
              {call.durationMs !== undefined && `${count(Math.round(call.durationMs))} ms`}
            </td>
          </tr>
        )}
      </List>
    </>
  );
}
