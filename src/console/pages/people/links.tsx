import type { AccountLink, Actor, Me, Page } from '../../../admin/types.ts';
import { api } from '../../api.ts';
import { usePaged } from '../../live.ts';
import { confirmed, report } from '../../parts/overlays.tsx';
import { Pager, Table } from '../../parts/table.tsx';
import { Person, Relative, Text } from '../../parts/text.tsx';
import { nameOf } from '../../words.ts';

const COLUMNS = { Person: '', Upstream: 'w2', Scopes: '', State: '', Linked: 'w3', '': 'w2' };
const STATES = { linked: 'Working', limited: 'Needs more scopes', stale: 'Must be linked again' };

/** The accounts that everybody, or one person, has linked at upstreams. */
export function LinkedAccounts({ of, me }: { of?: Actor; me: Me }) {
  const list = usePaged<Page<AccountLink>>(
    '/links',
    of ? { issuer: of.issuer, sub: of.sub } : {},
    ({ id }) => id,
  );
  const links = list.data?.items ?? [];
  async function remove(link: AccountLink) {
    const text = `Its tokens are deleted, and revoked where the provider can. ${nameOf(link)} can link ${link.upstream} again.`;
    if (await confirmed({ title: 'Remove this link?', text, action: 'Remove link' }))
      report(await api('DELETE', `/links/${link.id}`), 'Removed.');
    list.refresh();
  }
  return (
    <>
      <h2 class="section">
        Linked accounts {list.data && links.length === 0 && <span class="muted">No account is linked.</span>}
      </h2>
      {links.length > 0 && (
        <Table columns={COLUMNS}>
          {links.map((link) => (
            <tr key={link.id}>
              <td>
                <Person who={link} />
              </td>
              <td>{link.upstream}</td>
              <td>
                <Text>{link.scopes.join(' ')}</Text>
              </td>
              <td>{STATES[link.state]}</td>
              <td class="muted">
                <Relative at={link.linkedAt} />
              </td>
              <td class="number action">
                {me.may.operate && <button onClick={() => void remove(link)}>Remove</button>}
              </td>
            </tr>
          ))}
        </Table>
      )}
      <Pager list={list} />
    </>
  );
}
