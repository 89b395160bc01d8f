import type { ComponentChildren } from 'preact';
import type { CallSummary, Page } from '../../admin/types.ts';
import type { Paged } from '../live.ts';
import { whyOf } from '../reasons.ts';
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

export function outcomeOf({ verdict, event }: CallSummary): [string, Tone] {
  if (event === 'attempt') return ['Running', 'plain'];
  if (verdict === 'held') return ['Held', 'warn'];
  if (verdict === 'refused') return ['Refused', 'bad'];
  return event === 'failure' ? ['Failed', 'warn'] : ['Allowed', 'good'];
}

/** The endpoint that a client dialled, and the name that it used there. */
export function Dialled({ endpoint, calledAs }: Pick<CallSummary, 'endpoint' | 'calledAs'>) {
  return <Text>{calledAs ? `as ${calledAs} through ${endpoint}` : `through ${endpoint}`}</Text>;
}

interface CallCellsProps {
  readonly call: CallSummary;
  readonly times?: number | undefined;
  /** Where the call is explained. */
  readonly why?: string | undefined;
}

/** The two cells that say what was called and how that ended. */
export function CallCells({ call, times = 1, why }: CallCellsProps) {
  const { capability, method, verdict, reason, by, decidedBy } = call;
  const [words, tone] = outcomeOf(call);
  const decider = decidedBy && `${verdict === 'refused' ? '' : 'approved '}by ${nameOf(decidedBy)}`;
  return (
    <>
      <td>
        <Code>{capability ?? method ?? '–'}</Code>
        {call.endpoint && (
          <p class="muted small">
            <Dialled {...call} />
          </p>
        )}
      </td>
      <td class="outcome">
        <Badge tone={tone}>{words}</Badge> {reason && whyOf(reason, by)} {times > 1 && `×${times} `}
        {decider && <Text>{decider}</Text>}
        {reason && (
          <p class="muted small">
            <Text>{by ? `${reason} · ${by}` : reason}</Text> {why && <a href={why}>Explain</a>}
          </p>
        )}
      </td>
    </>
  );
}
