import type { BudgetUse, Mark } from '../../admin/types.ts';
import { count, period } from '../words.ts';
import { Badge, Code, Relative, Text } from './text.tsx';

export function Budgets({ budgets, none }: { budgets: readonly BudgetUse[]; none: string }) {
  return (
    <section class="card">
      <h2>Budgets</h2>
      {budgets.length === 0 && <p class="muted">{none}</p>}
      {budgets.map(({ guard, used, calls, per, tools, resetsAt }, index) => (
        <div key={index}>
          <p>
            <strong>{count(used)}</strong> of {count(calls)} per {period(per)}
          </p>
          <progress
            class={used >= calls ? 'spent' : ''}
            max={calls || 1}
            value={calls ? used : 1}
            aria-label={guard}
          />
          <p class="muted small">
            <Text>{tools ? `${guard}, for ${tools.join(', ')}` : guard}</Text>
            {resetsAt && (
              <>
                , resets <Relative at={resetsAt} />
              </>
            )}
          </p>
        </div>
      ))}
    </section>
  );
}

export function Marks({ marks }: { marks: readonly Mark[] }) {
  return (
    <section class="card">
      <h2>Marks</h2>
      {marks.length === 0 && <p class="muted">This caller carries no marks.</p>}
      {marks.map(({ id, name, capability, expiresAt }) => (
        <p key={id} class="muted">
          <Badge tone="warn">{name}</Badge> from <Code>{capability}</Code>, ends <Relative at={expiresAt} />
        </p>
      ))}
    </section>
  );
}
