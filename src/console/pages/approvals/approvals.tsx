import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApprovalStatusView, ApprovalView, Me, Page } from '../../../admin/types.ts';
import { useLive } from '../../live.ts';
import type { Paged } from '../../live.ts';
import { Empty, Heading, Loaded } from '../../parts/states.tsx';
import { NoneYet, Pager } from '../../parts/table.tsx';
import { Code } from '../../parts/text.tsx';
import { ApprovalCard } from './approval-card.tsx';
import { Progress } from './approval-status.tsx';

type Held = ApprovalView<string>;

const ABOUT = 'An approval runs one call, once, with exactly the arguments shown.';

/** The most that one request asks about. */
const MAX_STATUSES = 200;

interface ApprovalsProps {
  readonly list: Paged<Page<Held>>;
  readonly me: Me;
}

export function ApprovalsPage({ id, ...props }: ApprovalsProps & { id: string | undefined }) {
  return id ? <Linked key={id} id={id} {...props} /> : <Queue {...props} />;
}

/** What the store says of each approval. The last word on one stays when the store has forgotten it. */
function useStatuses(ids: readonly string[]) {
  const known = useRef(new Map<string, ApprovalStatusView>()).current;
  const asked = ids.slice(-MAX_STATUSES);
  const { data, refresh } = useLive<Page<ApprovalStatusView>>(
    asked.length > 0 ? `/approvals/status?ids=${asked.join()}` : undefined,
  );
  for (const status of data?.items ?? []) known.set(status.id, status);
  return { statusOf: (id: string) => known.get(id), refresh, isKnown: data !== undefined };
}

/** New calls join at the end, and ended ones keep their place, so that no button ever moves by itself. */
function Queue({ list, me }: ApprovalsProps) {
  const seen = useRef(new Map<string, Held>()).current;
  const [, redraw] = useState({});
  const pending = new Set(list.data?.items.map((approval) => approval.id));
  for (const approval of list.data?.items ?? []) seen.set(approval.id, approval);
  const { statusOf, refresh } = useStatuses([...seen.keys()]);
  const ended = [...seen.keys()].filter((id) => !pending.has(id) && statusOf(id)?.state !== 'pending');
  const clear = () => {
    for (const id of ended) seen.delete(id);
    redraw({});
  };
  // In a hidden tab no button is about to be pressed, and a list that is open for days must not grow for ever.
  useEffect(() => {
    if (document.hidden && ended.length > 20) clear();
  });

  return (
    <div class="narrow">
      <Heading title="Approvals" about={ABOUT}>
        <button class={ended.length > 0 ? '' : 'unseen'} onClick={clear}>
          Clear ended
        </button>
      </Heading>
      <Loaded live={list}>
        {() =>
          seen.size === 0 && list.next ? (
            <NoneYet />
          ) : seen.size === 0 ? (
            <Empty title="Nothing is waiting">
              A call that needs approval appears here as soon as it is held.
            </Empty>
          ) : (
            [...seen.values()].map((approval) => (
              <ApprovalCard
                key={approval.id}
                approval={approval}
                status={statusOf(approval.id)}
                me={me}
                onDecided={() => [list.refresh(), refresh()]}
              />
            ))
          )
        }
      </Loaded>
      <Pager list={list} />
    </div>
  );
}

/** The one call that a webhook's link names. */
function Linked({ id, list, me }: ApprovalsProps & { id: string }) {
  const live = useLive<Held>(`/approvals/${id}?arguments=text`);
  const gone = live.failure?.status === 404;
  const { statusOf, refresh, isKnown } = useStatuses([id]);
  const status = statusOf(id);
  return (
    <div class="narrow">
      <Heading title="Approval" about={ABOUT}>
        <a class="button" href="#/approvals">
          All approvals
        </a>
      </Heading>
      {gone && !live.data ? (
        status ? (
          <article class="card approval">
            <h2>
              <Code>{status.capability}</Code>
            </h2>
            <Progress status={status} />
          </article>
        ) : (
          isKnown && (
            <Empty title="This call is not waiting for you">
              It is for other approvers, or ended long ago.
            </Empty>
          )
        )
      ) : (
        <Loaded live={gone ? { ...live, failure: undefined } : live}>
          {(approval) => (
            <ApprovalCard
              approval={approval}
              status={status}
              me={me}
              onDecided={() => [list.refresh(), refresh()]}
            />
          )}
        </Loaded>
      )}
    </div>
  );
}
