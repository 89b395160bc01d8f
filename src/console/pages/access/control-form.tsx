import { useState } from 'preact/hooks';
import type { ControlPreview, Me, Page, RunView, StoredControl } from '../../../admin/types.ts';
import { api, controlPath } from '../../api.ts';
import { useDraft } from '../../drafts.ts';
import { useLive } from '../../live.ts';
import { Choice, Field, Form, Select } from '../../parts/fields.tsx';
import { confirmed, notify } from '../../parts/overlays.tsx';
import { Problem } from '../../parts/states.tsx';
import { commaList, jsonFault } from '../../words.ts';
import { describePreview } from './control-preview.ts';

const EFFECTS = {
  '': 'Pause',
  cutOff: 'Cut off',
  deny: 'Deny tools',
  allow: 'Allow only',
  requireApproval: 'Need approval',
  json: 'JSON',
};

const LISTS = { Tools: 'delete_*, send_mail', Prompts: 'triage_*', Resources: 'file:///srv/team/{+path}' };
const NOTES: Partial<Record<string, string>> = {
  cutOff: 'Whoever matches all that is filled in loses every role, on every upstream and in this console.',
  allow: 'Every tool, prompt and resource that is not named here is taken away.',
};

interface ControlFormProps {
  readonly me: Me;
  readonly onAdded: () => void;
}

export function ControlForm({ me, onAdded }: ControlFormProps) {
  const useField = (key: string) => useDraft(`control ${key}`);
  const [name, effect, upstream] = [useField('name'), useField('effect'), useField('upstream')];
  const [email, client, json] = [useField('email'), useField('client'), useField('json')];
  const [sub, role, tokenId] = [useField('sub'), useField('role'), useField('tokenId')];
  const lists = { Tools: useField('tools'), Prompts: useField('prompts'), Resources: useField('resources') };
  // A wrap's upstream is not in the config, and is known only by its runs.
  const runs = useLive<Page<RunView>>('/runs?state=open&limit=200').data?.items ?? [];
  const upstreams = [
    ...new Set([...me.upstreams, ...runs.map((run) => run.upstream), upstream.value].filter(Boolean)),
  ];
  const [problem, setProblem] = useState<string>();
  const [asJson, cutsOff] = [effect.value === 'json', effect.value === 'cutOff'];
  const hasLists = effect.value === 'allow' || effect.value === 'deny';
  const shownLists = hasLists ? (['Tools', 'Prompts', 'Resources'] as const) : [];

  function effectOf(): object {
    if (cutsOff) return { deny: true };
    if (!hasLists) return effect.value ? { requireApproval: commaList(lists.Tools.value) } : { paused: true };
    const filled = shownLists.filter((kind) => lists[kind].value.trim());
    return Object.fromEntries(filled.map((kind) => [effect.value + kind, commaList(lists[kind].value)]));
  }

  function guardOf(): object {
    const tests = Object.entries({ email, client, role, ...(cutsOff && { sub, tokenId }) }).filter(
      ([, { value }]) => value.trim(),
    );
    return {
      match:
        tests.length > 0
          ? Object.fromEntries(tests.map(([key, { value }]) => [key, commaList(value)]))
          : undefined,
      upstreams: upstream.value && !cutsOff ? [upstream.value] : undefined,
      ...effectOf(),
    };
  }

  async function add() {
    const fault = asJson && jsonFault(json.value);
    if (fault) return setProblem(`the guard is not JSON: ${fault}`);
    if (hasLists && Object.keys(effectOf()).length === 0)
      return setProblem('name a tool, a prompt or a resource');
    const key = name.value.trim();
    const body = asJson ? json.value : guardOf();
    const preview = await api<ControlPreview>('POST', `${controlPath(key)}/preview`, { body });
    if (!preview.ok)
      return setProblem([preview.message, preview.problems?.[0]?.fix].filter(Boolean).join('. '));
    setProblem(undefined);
    const title = `${effect.value === '' ? 'Pause' : cutsOff ? 'Cut off' : 'Narrow'} ${preview.body.everyone ? 'everyone' : 'these callers'}?`;
    const action = preview.body.replaces ? 'Replace control' : 'Put in force';
    if (!(await confirmed({ title, text: describePreview(preview.body), action }))) return;
    const answer = await api<StoredControl>('PUT', controlPath(key), { body });
    if (!answer.ok) return setProblem(answer.message);
    notify(
      [`The control ${key} is in force.`, ...answer.body.warnings.map(({ message }) => message)].join(' '),
      'good',
    );
    for (const draft of [
      name,
      effect,
      upstream,
      email,
      client,
      sub,
      role,
      tokenId,
      json,
      ...Object.values(lists),
    ])
      draft.set('');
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
            <Field label="Roles" draft={role} hint="All" />
            {cutsOff ? (
              <>
                <Field label="Subjects" draft={sub} hint="All" />
                <Field label="Token ids" draft={tokenId} hint="The tokenId of an audit record" />
              </>
            ) : (
              <Select label="Upstream" draft={upstream} all="All" options={upstreams} />
            )}
            {effect.value === 'requireApproval' && (
              <Field label="Tools" draft={lists.Tools} required hint={LISTS.Tools} />
            )}
            {shownLists.map((kind) => (
              <Field key={kind} label={kind} draft={lists[kind]} hint={LISTS[kind]} />
            ))}
          </>
        )}
        <div class="wide stack">
          {NOTES[effect.value] && <p class="muted small">{NOTES[effect.value]}</p>}
          <Problem>{problem}</Problem>
          <button class="primary">Review</button>
        </div>
      </Form>
    </section>
  );
}
