import type { Grant, Me, Page } from '../../../admin/types.ts';
import { api } from '../../api.ts';
import { useDraft } from '../../drafts.ts';
import { usePaged, useSettled } from '../../live.ts';
import { Field } from '../../parts/fields.tsx';
import { confirmed, report } from '../../parts/overlays.tsx';
import { Empty } from '../../parts/states.tsx';
import { List } from '../../parts/table.tsx';
import { Person, Relative, Text } from '../../parts/text.tsx';
import { nameOf } from '../../words.ts';

const COLUMNS = {
  Person: '',
  'Client, by its own name': '',
  Endpoint: '',
  Renewed: 'w4',
  Ends: 'w4',
  '': 'w2',
};

export function RevokeCell({ grant, me, onChange }: { grant: Grant; me: Me; onChange: () => void }) {
  async function revoke(): Promise<void> {
    const text = `Its tokens, streams and held calls end at once. ${nameOf(grant)} can sign in again, unless a rule or a control denies them.`;
    if (await confirmed({ title: 'Revoke this grant?', text, action: 'Revoke grant' }))
      report(await api('DELETE', `/grants/${grant.id}`), 'Revoked.');
    onChange();
  }
  return (
    <td class="number action">{me.may.operate && <button onClick={() => void revoke()}>Revoke</button>}</td>
  );
}

export function Grants({ me }: { me: Me }) {
  const typed = useDraft('grants search');
  const search = useSettled(typed.value.trim());
  const grants = usePaged<Page<Grant>>('/grants', { search }, (grant) => grant.id);

  return (
    <>
      <div class="filters">
        <Field label="Search" draft={typed} hint="Person, client or endpoint" />
      </div>
      <List
        list={grants}
        columns={COLUMNS}
        empty={
          <Empty title="No grants">
            With authorizationServer, each client that a person allows is listed here.
          </Empty>
        }
      >
        {(grant) => (
          <tr key={grant.id} class="wrap">
            <td>
              <Person who={grant} />
            </td>
            <td>
              <Text>{`${grant.clientName ?? 'No name'}, through ${grant.returnsTo}`}</Text>
            </td>
            <td>{grant.endpoint}</td>
            <td>
              <Relative at={grant.refreshedAt} />
            </td>
            <td>
              <Relative at={grant.endsAt} />
            </td>
            <RevokeCell grant={grant} me={me} onChange={grants.refresh} />
          </tr>
        )}
      </List>
    </>
  );
}
