import type { BudgetUse, Me, RunDetailView } from '../../admin/types.ts';
import { useLive } from '../live.ts';
import { Empty, Heading, Loaded } from '../parts/states.tsx';
import { CallCells, Table } from '../parts/table.tsx';
import { Badge, Code, Person, Relative, Text } from '../parts/text.tsx';
import { count, dateAndTime, period, timeOfDay } from '../words.ts';
import { RunActions } from './run-actions.tsx';
import { RunState } from './runs.tsx';

const COLUMNS = { Time: 'w1', Capability: '', Outcome: 'half', Took: 'w1 number' };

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
              title={<Person who={run.principal} />}
              about={
                <Text>{`${run.principal.client ?? 'No client named'} on ${run.upstream}, since ${dateAndTime(run.openedAt)}`}</Text>
              }
            >
              <RunActions run={run} me={me} onChange={live.refresh} />
            </Heading>
            <div class="panels">
              <Summary run={run} />
              <section class="card">
                <h2>Budgets</h2>
                {run.budgets.length === 0 && <p class="muted">No call has counted against a budget.</p>}
                {run.budgets.map((budget, index) => (
                  <Budget key={index} {...budget} />
                ))}
              </section>
              <section class="card">
                <h2>Marks</h2>
                {run.marks.length === 0 && <p class="muted">This caller carries no marks.</p>}
                {run.marks.map(({ id: key, name, capability, expiresAt }) => (
                  <p key={key} class="muted">
                    <Badge tone="warn">{name}</Badge> from <Code>{capability}</Code>, ends{' '}
                    <Relative at={expiresAt} />
                  </p>
                ))}
              </section>
            </div>
            <Timeline run={run} />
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
        State <RunState run={run} />
      </h2>
      <div class="totals">
        <p>
          <strong>{count(run.calls)}</strong> calls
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
      {run.halts.map(({ control, state }) => (
        <p key={control} class="muted small clip">
          Calls are {state} by <Code>{control}</Code>
        </p>
      ))}
    </section>
  );
}

function Budget({ guard, used, calls, per, tools, resetsAt }: BudgetUse) {
  return (
    <div>
      <p>
        <strong>{count(used)}</strong> of {count(calls)} per {period(per)}
      </p>
      <progress
        class={used >= calls ? 'spent' : ''}
        max={calls || 1}
        value={calls ? used : 1}
        aria-label={guard}
      />
      <p class="muted small">
        <Text>{tools ? `${guard}, for ${tools.join(', ')}` : guard}</Text>
        {resetsAt && (
          <>
            , resets <Relative at={resetsAt} />
          </>
        )}
      </p>
    </div>
  );
}

function Timeline({ run: { timeline, calls } }: { run: RunDetailView }) {
  if (timeline.length === 0) return <Empty title="No calls yet">Calls appear here as they end.</Empty>;
  return (
    <>
      <h2 class="section">
        Timeline{' '}
        {timeline.length < calls && (
          <span class="muted">The latest allowed and refused calls. The audit trail has all.</span>
        )}
      </h2>
      <Table columns={COLUMNS}>
        {timeline.map((call) => (
          <tr key={`${call.at} ${call.turn}`} class={call.verdict}>
            <td class="muted" title={dateAndTime(call.at)}>
              {timeOfDay(call.at)}
            </td>
            <CallCells call={call} />
            <td class="number muted">
              {call.durationMs !== undefined && `${count(Math.round(call.durationMs))} ms`}
            </td>
          </tr>
        ))}
      </Table>
    </>
  );
}
