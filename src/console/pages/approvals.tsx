import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApprovalView, Page } from '../../admin/types.ts';
import { useLive } from '../live.ts';
import type { Paged } from '../live.ts';
import { Empty, Heading, Loaded } from '../parts/states.tsx';
import { NoneYet, Pager } from '../parts/table.tsx';
import { ApprovalCard } from './approval-card.tsx';

type Held = ApprovalView<string>;

const ABOUT = 'An approval runs one call, once, with exactly the arguments shown.';

export function ApprovalsPage({ list, id }: { list: Paged<Page<Held>>; id: string | undefined }) {
  return id ? <Linked key={id} id={id} onDecided={list.refresh} /> : <Queue list={list} />;
}

/** New calls join at the end, and ended ones keep their place, so that no button ever moves by itself. */
function Queue({ list }: { list: Paged<Page<Held>> }) {
  const seen = useRef(new Map<string, Held>()).current;
  const [, redraw] = useState({});
  const pending = new Set(list.data?.items.map((approval) => approval.id));
  for (const approval of list.data?.items ?? []) seen.set(approval.id, approval);
  const ended = [...seen.keys()].filter((id) => !pending.has(id));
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
                gone={!pending.has(approval.id)}
                onDecided={list.refresh}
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
function Linked({ id, onDecided }: { id: string; onDecided: () => void }) {
  const live = useLive<Held>(`/approvals/${id}?arguments=text`);
  const gone = live.failure?.status === 404;
  return (
    <div class="narrow">
      <Heading title="Approval" about={ABOUT}>
        <a class="button" href="#/approvals">
          All approvals
        </a>
      </Heading>
      {gone && !live.data ? (
        <Empty title="This call is not waiting for you">
          It has been decided, has expired, or is for other approvers.
        </Empty>
      ) : (
        <Loaded live={gone ? { ...live, failure: undefined } : live}>
          {(approval) => <ApprovalCard approval={approval} gone={gone} onDecided={onDecided} />}
        </Loaded>
      )}
    </div>
  );
}
