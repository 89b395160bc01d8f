import { useState } from 'preact/hooks';
import type { Me, StoredControl } from '../../admin/types.ts';
import { api, controlPath } from '../api.ts';
import { useDraft } from '../drafts.ts';
import { Choice, Field, Form, Select } from '../parts/fields.tsx';
import { confirmed, notify } from '../parts/overlays.tsx';
import { Problem } from '../parts/states.tsx';
import { commaList, jsonFault } from '../words.ts';

const EFFECTS = {
  '': 'Pause',
  denyTools: 'Deny tools',
  allowTools: 'Allow only',
  requireApproval: 'Need approval',
  json: 'JSON',
};

interface ControlFormProps {
  readonly me: Me;
  /** The names of the existing controls. */
  readonly taken: readonly string[];
  readonly onAdded: () => void;
}

export function ControlForm({ me, taken, onAdded }: ControlFormProps) {
  const useField = (key: string) => useDraft(`control ${key}`);
  const [name, effect, upstream] = [useField('name'), useField('effect'), useField('upstream')];
  const [email, client, tools, json] = [
    useField('email'),
    useField('client'),
    useField('tools'),
    useField('json'),
  ];
  const [problem, setProblem] = useState<string>();
  const asJson = effect.value === 'json';

  function guardOf(): object {
    const tests = Object.entries({ email, client }).filter(([, { value }]) => value.trim());
    return {
      match:
        tests.length > 0
          ? Object.fromEntries(tests.map(([key, { value }]) => [key, commaList(value)]))
          : undefined,
      upstreams: upstream.value ? [upstream.value] : undefined,
      ...(effect.value ? { [effect.value]: commaList(tools.value) } : { paused: true }),
    };
  }

  async function add() {
    const fault = asJson && jsonFault(json.value);
    if (fault) return setProblem(`the guard is not JSON: ${fault}`);
    const key = name.value.trim();
    const question = {
      title: 'Replace this control?',
      text: `There is one named ${key} already.`,
      action: 'Replace',
    };
    if (taken.includes(key) && !(await confirmed(question))) return;
    const answer = await api<StoredControl>('PUT', controlPath(key), {
      body: asJson ? json.value : guardOf(),
    });
    if (!answer.ok) return setProblem([answer.message, answer.problems?.[0]?.fix].filter(Boolean).join('. '));
    notify(
      [`The control ${key} is in force.`, ...answer.body.warnings.map(({ message }) => message)].join(' '),
      'good',
    );
    for (const draft of [name, effect, upstream, email, client, tools, json]) draft.set('');
    onAdded();
  }

  return (
    <section class="card control-form">
      <Form onSubmit={add}>
        <div class="wide">
          <Choice label="Effect" draft={effect} options={EFFECTS} />
        </div>
        <Field label="Name" draft={name} required />
        {asJson ? (
          <Field
            label="A guard, as in the config file"
            draft={json}
            rows={6}
            required
            hint='{ "budgets": [{ "calls": 100, "per": "1h" }] }'
          />
        ) : (
          <>
            <Field label="Emails" draft={email} hint="Everyone" />
            <Field label="Clients" draft={client} hint="All" />
            <Select label="Upstream" draft={upstream} all="All" options={me.upstreams} />
            {effect.value && <Field label="Tools" draft={tools} required hint="delete_*, send_mail" />}
          </>
        )}
        <div class="wide stack">
          <Problem>{problem}</Problem>
          <button class="primary">Put in force</button>
        </div>
      </Form>
    </section>
  );
}
