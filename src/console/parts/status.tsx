import type { Halt, RunView } from '../../admin/types.ts';
import { Badge, Code } from './text.tsx';

const STATUSES = {
  open: ['Open', 'good'],
  paused: ['Paused', 'warn'],
  stopped: ['Stopped', 'bad'],
  denied: ['Cut off', 'bad'],
  closed: ['Closed', 'plain'],
  abandoned: ['Abandoned', 'plain'],
} as const;

export const STATUS_NAMES = Object.fromEntries(
  Object.entries(STATUSES).map(([status, [name]]) => [status, name]),
);

export function Status({ status }: { status: RunView['status'] }) {
  const [name, tone] = STATUSES[status];
  return <Badge tone={tone}>{name}</Badge>;
}

const COVERS = {
  agent: '',
  person: ', which covers more of their agents',
  others: ', which is not on this person alone',
};

/** Says which controls keep a caller from calling. */
export function Halts({ halts }: { halts: readonly Halt[] }) {
  return halts.map(({ control, state, covers }) => (
    <p key={control} class="muted small">
      Calls are {state} by{' '}
      <a href="#/access/controls">
        <Code>{control.length > 30 && covers !== 'others' ? `${control.slice(0, 14)}…` : control}</Code>
      </a>
      {COVERS[covers]}
    </p>
  ));
}
