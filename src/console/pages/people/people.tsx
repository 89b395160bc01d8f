import type { CallerView, Page } from '../../../admin/types.ts';
import { useDraft } from '../../drafts.ts';
import { usePaged, useSettled } from '../../live.ts';
import { Field } from '../../parts/fields.tsx';
import { Empty, Heading } from '../../parts/states.tsx';
import { Status } from '../../parts/status.tsx';
import { List } from '../../parts/table.tsx';
import { Person, Relative, Text } from '../../parts/text.tsx';

const COLUMNS = { Caller: '', Client: 'w3', Roles: '', Controls: 'w2', 'Last seen': 'w2 number' };

export function PeoplePage() {
  const search = useDraft('people search');
  const list = usePaged<Page<CallerView>>('/people', { search: useSettled(search.value) }, ({ id }) => id);
  const empty = (
    <Empty title="Nobody found">People and keys are listed for as long as their runs are kept.</Empty>
  );
  return (
    <>
      <Heading
        title="People"
        about="The people and keys whose agents have called lately, a row for each client."
      />
      <div class="filters">
        <Field label="Search" draft={search} hint="Email, subject, key or client" />
        <span />
      </div>
      <List list={list} columns={COLUMNS} empty={empty}>
        {({ id, person, principal, roles, halts: [halt], seenAt }) => (
          <tr key={id} class="linked">
            <td>
              <a href={`#/people/${person}`}>
                <Person who={principal} />
              </a>
            </td>
            <td>
              <Text>{principal.client ?? '–'}</Text>
            </td>
            <td>{roles.join(', ') || 'No role'}</td>
            <td>{halt && <Status status={halt.state} />}</td>
            <td class="number muted">{seenAt ? <Relative at={seenAt} /> : 'Not lately'}</td>
          </tr>
        )}
      </List>
    </>
  );
}
