import type { ObservedCalls, Page } from '../../admin/types.ts';
import { usePaged } from '../live.ts';
import { List } from '../parts/table.tsx';
import { Badge, Code, Person, Text } from '../parts/text.tsx';
import { count, dayAndTime } from '../words.ts';

const COLUMNS = { Guard: 'w3', Caller: '', Capability: '', 'Would have been': '', Calls: 'w1', Latest: 'w3' };
const EFFECTS: Partial<Record<ObservedCalls['reason'], string>> = {
  approval_pending: 'Held',
  redacted: 'Redacted',
  marked: 'Marked',
};

/** What guards with `mode: observe` would have done. It takes no room until there is something. */
export function Observed() {
  const list = usePaged<Page<ObservedCalls>>('/observed');
  if (!list.data?.items.length && !list.previous) return null;
  return (
    <section class="observed">
      <h2>What observing guards would have done</h2>
      <p class="muted">
        These calls went through unchanged. To enforce a guard, remove its <code>mode: observe</code>.
      </p>
      <List list={list} columns={COLUMNS} empty={null}>
        {(row) => (
          <tr key={row.id}>
            <td>
              <Text>{row.by.replace(/^guards\./, '')}</Text>
            </td>
            <td>
              <Person who={row} /> <span class="muted">{row.client && <Text>{row.client}</Text>}</span>
            </td>
            <td>
              <Code>{row.capability || '–'}</Code> <span class="muted">on {row.upstream}</span>
            </td>
            <td>
              <Badge tone="warn">{EFFECTS[row.reason] ?? 'Refused'}</Badge>{' '}
              <span class="muted">{!EFFECTS[row.reason] && row.reason}</span>
            </td>
            <td>{count(row.count)}</td>
            <td class="muted">{dayAndTime(row.lastAt)}</td>
          </tr>
        )}
      </List>
    </section>
  );
}
