import type { AccessMatrix, AccessRow, CountedPage, Drift, Me } from '../../admin/types.ts';
import { useDraft } from '../drafts.ts';
import { usePaged, useSettled } from '../live.ts';
import { Field, Select } from '../parts/fields.tsx';
import { Empty, Heading, Loaded } from '../parts/states.tsx';
import { Pager } from '../parts/table.tsx';
import { Badge, Code } from '../parts/text.tsx';
import { count } from '../words.ts';
import { Controls } from './controls.tsx';
import { Drifted } from './drift.tsx';
import { Explain } from './explain.tsx';

const TABS = { roles: 'Roles', explain: 'Explain', controls: 'Controls' };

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
        {me.may.view && (
          <nav class="choice" aria-label="Access">
            {Object.entries(TABS).map(([name, title]) => (
              <a key={name} href={`#/access/${name}`} aria-current={name === shown ? 'page' : undefined}>
                {title}
              </a>
            ))}
          </nav>
        )}
      </Heading>
      {!me.may.view ? (
        <Empty title="This page needs gatehouse:view">
          Your roles are: {me.principal.roles.join(', ') || 'none'}.
        </Empty>
      ) : shown === 'roles' ? (
        <Roles me={me} drift={drift} />
      ) : shown === 'explain' ? (
        <Explain me={me} />
      ) : (
        <Controls me={me} />
      )}
    </>
  );
}

function Roles({ me, drift }: Omit<AccessProps, 'tab'>) {
  const search = useDraft('access search');
  const upstream = useDraft('access upstream');
  const list = usePaged<AccessMatrix>('/access', {
    upstream: upstream.value,
    search: useSettled(search.value),
  });
  return (
    <>
      {drift && drift.total > 0 && <Drifted {...drift} />}
      <div class="filters">
        <Field label="Search" draft={search} hint="Capability or permission" />
        {me.upstreams.length > 1 && (
          <Select label="Upstream" draft={upstream} all="All" options={me.upstreams} />
        )}
        <span class="muted tally">{list.data && `${count(list.data.total)} declared`}</span>
      </div>
      <Loaded live={list}>
        {({ roles, items }) =>
          items.length > 0 ? (
            <Matrix roles={roles} rows={items} />
          ) : (
            <Empty title="Nothing matches">What the policy does not declare, nobody can use.</Empty>
          )
        }
      </Loaded>
      <Pager list={list} />
    </>
  );
}

function Matrix({ roles, rows }: { roles: readonly string[]; rows: readonly AccessRow[] }) {
  return (
    <div class="card scroll" tabIndex={0} role="region" aria-label="Roles against capabilities">
      <table class="matrix">
        <thead>
          <tr>
            <th scope="col">Capability</th>
            {roles.map((role) => (
              <th key={role} scope="col" class="role">
                {role}
              </th>
            ))}
            <th scope="col">Terms</th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={`${row.upstream} ${row.capability}`}>
              <th scope="row">
                <Code>{row.capability}</Code>
                <span class="muted small">{`${row.upstream} · ${row.permissions.join(' + ')}`}</span>
              </th>
              {roles.map((role) =>
                row.roles.includes(role) ? (
                  <td key={role} class="role yes" aria-label="yes">
                    ✓
                  </td>
                ) : (
                  <td key={role} class="role no" aria-label="no">
                    –
                  </td>
                ),
              )}
              <td class="terms">
                {row.drifted && <Badge tone="bad">Changed</Badge>}
                {row.approval !== 'never' && (
                  <Badge tone="warn">{row.approval === 'always' ? 'Approval' : 'Approval at times'}</Badge>
                )}
                {row.argumentRules && <Badge>Argument rules</Badge>}
                {row.marks.length > 0 && <Badge>Marks {row.marks.join(', ')}</Badge>}
                {row.refuseAfter.length > 0 && <Badge>Not after {row.refuseAfter.join(', ')}</Badge>}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
