import type { ApprovalStatusView, CallSummary } from '../../../admin/types.ts';
import { outcomeOf } from '../../parts/table.tsx';
import { Badge, Code, Text } from '../../parts/text.tsx';
import type { Tone } from '../../parts/text.tsx';
import { nameOf, timeOfDay } from '../../words.ts';

export const ENDINGS: Record<Exclude<ApprovalStatusView['state'], 'pending'>, [string, Tone]> = {
  used: ['Approved', 'good'],
  approved: ['Not run yet', 'warn'],
  lapsed: ['Never run', 'plain'],
  denied: ['Denied', 'bad'],
  expired: ['Expired', 'plain'],
  outdated: ['Withdrawn', 'plain'],
};

function progressOf({ state, decidedBy, reason, waiting, halted }: ApprovalStatusView): string {
  const by = decidedBy ? ` by ${nameOf(decidedBy)}` : '';
  const absent = halted
    ? `The agent is ${halted === 'denied' ? 'cut off' : halted}, so the call cannot run.`
    : !waiting && 'Nobody is waiting: it runs only if the agent repeats it.';
  return {
    pending: absent || 'The agent is waiting.',
    approved: `Approved${by}. ${absent || 'The call is about to run.'}`,
    used: `Approved${by}, and the call went to the server.`,
    lapsed: `Approved${by}, but the agent never came back, so nothing ran.`,
    denied: `Denied${by}, so nothing ran.${reason ? ` “${reason}”` : ''}`,
    expired: 'Nobody decided in time, so nothing ran.',
    outdated: 'The rules for this call changed, so it must be asked for again.',
  }[state];
}

/** What the store says of an approval. Its height is fixed, so that news moves no button. */
export function Progress({ status }: { status: ApprovalStatusView | undefined }) {
  const isIdle =
    status && ['pending', 'approved'].includes(status.state) && (status.halted ?? !status.waiting);
  const text = status && progressOf(status);
  return (
    <p class={isIdle ? 'progress idle' : 'progress'} title={text}>
      <Text>{text}</Text>
    </p>
  );
}

export function CallsBefore({ calls }: { calls: readonly CallSummary[] | undefined }) {
  return (
    <div class="before">
      <h3>Its calls just before</h3>
      {calls?.length === 0 && <p class="muted">None in this run.</p>}
      {calls?.toReversed().map((call) => {
        const [words, tone] = outcomeOf(call);
        return (
          <p key={`${call.at} ${call.turn}`} class="clip">
            <span class="muted">{timeOfDay(call.at)}</span> <Badge tone={tone}>{words}</Badge>{' '}
            <Code>{call.capability ?? call.method}</Code>
          </p>
        );
      })}
    </div>
  );
}
