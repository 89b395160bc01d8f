import { useState } from 'preact/hooks';
import type { ControlView, Mark, Me, Page } from '../../../admin/types.ts';
import { api, controlPath } from '../../api.ts';
import { usePaged } from '../../live.ts';
import { confirmed, report } from '../../parts/overlays.tsx';
import { Empty } from '../../parts/states.tsx';
import { List } from '../../parts/table.tsx';
import { Badge, Code, Person, Relative, Text } from '../../parts/text.tsx';
import { nameOf } from '../../words.ts';
import { ControlForm } from './control-form.tsx';

const CONTROL_COLUMNS = { Name: '', Covers: '', Effect: '', 'Set by': 'w4', '': 'w2' };
const MARK_COLUMNS = { Caller: '', Mark: '', From: '', Ends: 'w4', '': 'w2' };

const plainly = (value: unknown): string =>
  typeof value === 'string'
    ? value
    : Array.isArray(value)
      ? value.map(plainly).join(', ')
      : JSON.stringify(value);

const pairs = (fields: object) =>
  Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key} ${plainly(value)}`);

export function Controls({ me }: { me: Me }) {
  const controls = usePaged<Page<ControlView>>('/controls', {}, (control) => control.name);
  const marks = usePaged<Page<Mark>>('/marks', {}, (mark) => mark.id);
  const [adding, setAdding] = useState(false);

  const remover = (action: string, path: string, text: string, refresh: () => void) => {
    const remove = async () => {
      if (await confirmed({ title: `${action}?`, text, action }))
        report(await api('DELETE', path), 'Removed.');
      refresh();
    };
    return (
      <td class="number action">{me.may.operate && <button onClick={() => void remove()}>Remove</button>}</td>
    );
  };
  const onAdded = () => {
    setAdding(false);
    controls.refresh();
  };

  return (
    <>
      <div class="section spread">
        <h2>Controls in force</h2>
        {me.may.operate && (
          <button aria-expanded={adding} onClick={() => setAdding(!adding)}>
            {adding ? 'Close the form' : 'Add a control'}
          </button>
        )}
      </div>
      {adding && <ControlForm me={me} onAdded={onAdded} />}
      <List
        list={controls}
        columns={CONTROL_COLUMNS}
        empty={
          <Empty title="No controls">
            A control pauses or narrows agents at once, with no change to the config.
          </Empty>
        }
      >
        {(control) => (
          <tr key={control.name} class="wrap">
            <ControlCells {...control} />
            {remover(
              'Remove control',
              controlPath(control.name),
              `What ${control.name} holds back is allowed again at once.`,
              controls.refresh,
            )}
          </tr>
        )}
      </List>

      <h2 class="section">Marks</h2>
      <List
        list={marks}
        columns={MARK_COLUMNS}
        empty={<Empty title="No marks">A caller is marked by using a capability that has marks.</Empty>}
      >
        {({ id, name, principal, capability, upstream, expiresAt }) => (
          <tr key={id}>
            <td>
              <Person who={principal} />
            </td>
            <td>
              <Badge tone="warn">{name}</Badge>
            </td>
            <td>
              <Code>{capability}</Code> on {upstream}
            </td>
            <td class="muted">
              <Relative at={expiresAt} />
            </td>
            {remover(
              'Remove mark',
              `/marks/${id}`,
              `The agents of ${nameOf(principal)} may still hold the data that was marked ${name}.`,
              marks.refresh,
            )}
          </tr>
        )}
      </List>
    </>
  );
}

function ControlCells({ name, guard, by, at, stops, person }: ControlView) {
  const { name: _name, match, upstreams, paused, stopped, deny, ...limits } = guard;
  const { issuer, ...fields } = (match ?? {}) as Record<string, unknown>;
  const tests = pairs(person ? { ...fields, sub: undefined } : fields);
  const whom =
    [person && nameOf(person.principal), ...tests].filter(Boolean).join('; ') ||
    (issuer ? `issuer ${plainly(issuer)}` : 'Everyone');
  return (
    <>
      <td>
        <a href={stops && `#/runs/${stops.id}`}>
          <Text>{stops ? `Stop of ${nameOf(stops.principal)}` : name}</Text>
        </a>
      </td>
      <td title={issuer ? plainly(issuer) : undefined}>
        <a href={person && `#/people/${person.id}`}>
          <Text>{upstreams ? `${whom}, on ${plainly(upstreams)}` : whom}</Text>
        </a>
      </td>
      <td>
        {deny && <Badge tone="bad">Cut off</Badge>}
        {stopped ? <Badge tone="bad">Stopped</Badge> : paused && <Badge tone="warn">Paused</Badge>}
        {pairs(limits).map((limit) => (
          <p key={limit}>
            <Code>{limit}</Code>
          </p>
        ))}
      </td>
      <td>
        <Person who={by} />
        <p class="muted small">
          <Relative at={at} />
        </p>
      </td>
    </>
  );
}
