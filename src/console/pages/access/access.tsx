import type { AccessMatrix, AccessRow, CountedPage, Drift, Me } from '../../../admin/types.ts';
import { useChoice, useDraft } from '../../drafts.ts';
import { useLive, usePaged, useSettled } from '../../live.ts';
import { Field, Select } from '../../parts/fields.tsx';
import { Empty, Heading, Loaded } from '../../parts/states.tsx';
import { Pager } from '../../parts/table.tsx';
import { Badge, Code, Text } from '../../parts/text.tsx';
import { count, plural } from '../../words.ts';
import { LinkedAccounts } from '../people/links.tsx';
import { Controls } from './controls.tsx';
import { Explain } from './explain.tsx';
import { Grants } from './grants.tsx';

const TABS = { roles: 'Roles', explain: 'Explain', controls: 'Controls', grants: 'Grants', links: 'Links' };

interface AccessProps {
  readonly me: Me;
  readonly tab: string | undefined;
  readonly drift: CountedPage<Drift> | undefined;
}

export function AccessPage({ me, tab = '', drift }: AccessProps) {
  const shown = Object.hasOwn(TABS, tab) ? tab : 'roles';
  return (
    <>
      <Heading title="Access" about="Who may use what, why, and what narrows that right now.">
        <nav class="choice" aria-label="Access">
          {Object.entries(TABS).map(([name, title]) => (
            <a key={name} href={`#/access/${name}`} aria-current={name === shown ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
      </Heading>
      {shown === 'roles' ? (
        <Roles me={me} drift={drift} />
      ) : shown === 'explain' ? (
        <Explain me={me} />
      ) : shown === 'links' ? (
        <LinkedAccounts me={me} />
      ) : shown === 'grants' ? (
        <Grants me={me} />
      ) : (
        <Controls me={me} />
      )}
    </>
  );
}

function Roles({ me, drift }: Omit<AccessProps, 'tab'>) {
  const search = useDraft('access search');
  const upstream = useChoice('access upstream', me.upstreams);
  const allRoles = useLive<AccessMatrix>('/access?limit=1').data?.roles ?? [];
  const role = useChoice('access role', allRoles);
  const list = usePaged<AccessMatrix>('/access', {
    upstream: upstream.value,
    role: role.value,
    search: useSettled(search.value),
  });
  return (
    <>
      {drift && drift.total > 0 && (
        <p class="callout bad section">
          {plural(drift.total, 'definition')} changed after pinning.{' '}
          <a href="#/upstreams">Read the changes</a>
        </p>
      )}
      <div class="filters">
        <Field label="Search" draft={search} hint="Capability or permission" />
        {me.upstreams.length > 1 && (
          <Select label="Upstream" draft={upstream} all="All" options={me.upstreams} />
        )}
        <Select label="Role" draft={role} all="All" options={allRoles} />
        <span class="muted tally">{list.data && `${count(list.data.total)} declared`}</span>
      </div>
      <Loaded live={list}>
        {({ roles, items }) =>
          items.length > 0 ? (
            <Matrix roles={role.value ? [role.value] : roles} rows={items} />
          ) : (
            <Empty title="Nothing matches">What the policy does not declare, nobody can use.</Empty>
          )
        }
      </Loaded>
      <Pager list={list} />
    </>
  );
}

const SIGNS = { allowed: '✓', held: '◐', refused: '✕', lacking: '–' };

function Matrix({ roles, rows }: { roles: readonly string[]; rows: readonly AccessRow[] }) {
  return (
    <>
      <div class="card scroll grid" tabIndex={0} role="region" aria-label="Roles against capabilities">
        <table class={roles.length > 8 ? 'matrix many' : 'matrix'}>
          <thead>
            <tr>
              <th scope="col">Capability</th>
              {roles.map((role) => (
                <th key={role} scope="col" class="role">
                  <span>{role}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <Row key={`${row.upstream} ${row.capability}`} row={row} roles={roles} />
            ))}
          </tbody>
        </table>
      </div>
      <p class="muted small legend">
        ✓ allowed, ◐ held for approval, ✕ refused by a guard or control, – lacks the permission
      </p>
    </>
  );
}

function Row({ row, roles }: { row: AccessRow; roles: readonly string[] }) {
  const reaching = row.reach.filter(({ role }) => roles.includes(role));
  return (
    <tr>
      <th scope="row">
        <Code>{row.capability}</Code>
        <br />
        <span class="muted small">{`${row.upstream} · ${row.permissions.join(' + ')} `}</span>
        <p class="terms">
          {row.drifted && <Badge tone="bad">Changed</Badge>}
          {row.approval !== 'never' && (
            <Badge tone="warn">{row.approval === 'always' ? 'Approval' : 'Approval at times'}</Badge>
          )}
          {row.argumentRules && <Badge>Argument rules</Badge>}
          {row.marks.length > 0 && <Badge>Marks {row.marks.join(', ')}</Badge>}
          {row.refuseAfter.length > 0 && <Badge>Not after {row.refuseAfter.join(', ')}</Badge>}
          {row.guards.length > 0 && (
            <span
              class="badge plain"
              title={row.guards.map(({ name, match }) => `${name}, on ${match}`).join('\n')}
            >
              <Text>{`Narrowed for some by ${row.guards.length > 2 ? plural(row.guards.length, 'guard') : row.guards.map(({ name }) => name).join(', ')}`}</Text>
            </span>
          )}
        </p>
        <p class="holders small">
          {reaching.map(({ role, outcome }) => `${SIGNS[outcome]}\u00A0${role}`).join('  ') || 'No role'}
        </p>
      </th>
      {roles.map((role) => {
        const { outcome = 'lacking', by } = reaching.find((each) => each.role === role) ?? {};
        const words = `${role}: ${outcome === 'lacking' ? 'lacks the permission' : outcome}${by ? ` by ${by}` : ''}`;
        return (
          <td key={role} class={`role ${outcome}`} aria-label={words} title={words}>
            {SIGNS[outcome]}
          </td>
        );
      })}
    </tr>
  );
}
