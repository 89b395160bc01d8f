import type { ComponentChildren } from 'preact';
import type { CallSummary, Page } from '../../admin/types.ts';
import type { Paged } from '../live.ts';
import { nameOf } from '../words.ts';
import { Empty, Loaded } from './states.tsx';
import { Badge, Code, Text } from './text.tsx';
import type { Tone } from './text.tsx';

/** Titles, each with the classes that size its column. Widths are fixed so that new data moves nothing. */
type Columns = Record<string, string>;

export function Table({ columns, children }: { columns: Columns; children: ComponentChildren }) {
  return (
    <div class="card scroll steady">
      <table class="list">
        <thead>
          <tr>
            {Object.entries(columns).map(([title, classes]) => (
              <th key={title} scope="col" class={classes}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Pager({ list }: { list: Omit<Paged<object>, 'failure'> }) {
  const { previous, next, number, data } = list;
  return (
    <div class="pager">
      <span class="muted">{data?.waiting && 'New rows wait while you point at the list.'}</span>
      {(previous ?? next) && (
        <div class="buttons">
          <span class="muted">Page {number}</span>
          <button disabled={!previous} onClick={previous}>
            Previous
          </button>
          <button disabled={!next} onClick={next}>
            Next
          </button>
        </div>
      )}
    </div>
  );
}

/** One request searches only so far, so a page can be empty though more follow. */
export function NoneYet() {
  return <Empty title="Nothing on this page">There is more to search. Next looks further.</Empty>;
}

interface ListProps<Item> {
  readonly list: Paged<Page<Item>>;
  readonly columns: Columns;
  readonly empty: ComponentChildren;
  readonly children: (item: Item) => ComponentChildren;
}

export function List<Item>({ list, columns, empty, children }: ListProps<Item>) {
  return (
    <>
      <Loaded live={list}>
        {({ items }) =>
          items.length > 0 ? (
            <Table columns={columns}>{items.map(children)}</Table>
          ) : list.next ? (
            <NoneYet />
          ) : (
            empty
          )
        }
      </Loaded>
      <Pager list={list} />
    </>
  );
}

function outcomeOf({ verdict, event, reason }: CallSummary): [string, Tone] {
  if (reason === 'approval_pending') return ['Held', 'warn'];
  if (verdict === 'refused') return ['Refused', 'bad'];
  return event === 'failure' ? ['Failed', 'warn'] : ['Allowed', 'good'];
}

/** The two cells that say what was called and how that ended. */
export function CallCells({ call, times = 1 }: { call: CallSummary; times?: number | undefined }) {
  const { capability, method, verdict, reason, decidedBy } = call;
  const refused = verdict === 'refused';
  const [words, tone] = outcomeOf(call);
  return (
    <>
      <td>
        <Code>{capability ?? method ?? '–'}</Code>
      </td>
      <td>
        <Badge tone={tone}>{words}</Badge>{' '}
        <span class="muted">
          {reason} {times > 1 && `×${times} `}
          {decidedBy && <Text>{`${refused ? '' : 'approved '}by ${nameOf(decidedBy)}`}</Text>}
        </span>
      </td>
    </>
  );
}
