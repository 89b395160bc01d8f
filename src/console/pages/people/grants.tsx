import type { Actor, Grant, Me, Page } from '../../../admin/types.ts';
import { usePaged } from '../../live.ts';
import { Pager, Table } from '../../parts/table.tsx';
import { Relative, Text } from '../../parts/text.tsx';
import { RevokeCell } from '../access/grants.tsx';

const COLUMNS = { Client: '', 'Returns to': '', Server: 'w2', Granted: 'w3', Ends: 'w3', '': 'w2' };

/** The clients that a person has signed in to through the gateway's own authorization server. */
export function Grants({ of: { issuer, sub }, me }: { of: Actor; me: Me }) {
  const list = usePaged<Page<Grant>>('/grants', { search: sub }, ({ id }) => id);
  const grants = list.data?.items.filter((grant) => grant.issuer === issuer && grant.sub === sub) ?? [];
  return (
    <>
      <h2 class="section">
        Grants{' '}
        {list.data && grants.length === 0 && (
          <span class="muted">No client has signed in through this gateway.</span>
        )}
      </h2>
      {grants.length > 0 && (
        <Table columns={COLUMNS}>
          {grants.map((grant) => (
            <tr key={grant.id}>
              <td>
                <Text>
                  {grant.clientName ? `${grant.clientName} (unverified), ${grant.client}` : grant.client}
                </Text>
              </td>
              <td>
                <Text>{grant.returnsTo}</Text>
              </td>
              <td>{grant.endpoint}</td>
              <td class="muted">
                <Relative at={grant.createdAt} />
              </td>
              <td class="muted">
                <Relative at={grant.endsAt} />
              </td>
              <RevokeCell grant={grant} me={me} onChange={list.refresh} />
            </tr>
          ))}
        </Table>
      )}
      <Pager list={list} />
    </>
  );
}
