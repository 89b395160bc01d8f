import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Explained, ExplainedCall, Me, SettingLocation } from '../../admin/types.ts';
import { api } from '../api.ts';
import { useDraft } from '../drafts.ts';
import { Choice, Field, Form, Select } from '../parts/fields.tsx';
import { Empty, Problem } from '../parts/states.tsx';
import { Code, Text } from '../parts/text.tsx';
import { commaList, jsonFault, period, sentence } from '../words.ts';

const TONES = { allowed: 'good', held: 'warn', refused: 'bad' } as const;

export function Explain({ me }: { me: Me }) {
  const useField = (name: string) => useDraft(`explain ${name}`);
  const who = {
    email: useField('email'),
    domain: useField('domain'),
    sub: useField('sub'),
    client: useField('client'),
  };
  const [mode, issuer, scopes, claims] = [
    useField('mode'),
    useField('issuer'),
    useField('scopes'),
    useField('claims'),
  ];
  const [upstream, capability, args] = [useField('upstream'), useField('capability'), useField('arguments')];
  const [shown, setShown] = useState<{ answer?: Explained; problem?: string }>({});

  async function ask() {
    const argsText = args.value.trim() || '{}';
    const [claimsFault, argsFault] = [mode.value && jsonFault(claims.value), jsonFault(argsText)];
    if (claimsFault || argsFault)
      return setShown({ problem: claimsFault ? `claims: ${claimsFault}` : `arguments: ${argsFault}` });
    const given = Object.entries(who).filter(([, { value }]) => value.trim());
    const identity = {
      ...Object.fromEntries(given.map(([name, { value }]) => [name, value])),
      issuer: issuer.value || me.issuers[0],
      scopes: commaList(scopes.value.replaceAll(' ', ',')),
    };
    const target = JSON.stringify({
      upstream: upstream.value || me.upstreams[0],
      capability: capability.value,
    });
    // What was typed goes into the body as text, since parsing it would round long numbers.
    const subject = mode.value ? `"claims":${claims.value}` : `"identity":${JSON.stringify(identity)}`;
    const call = capability.value.trim() && `,"call":${target.slice(0, -1)},"arguments":${argsText}}`;
    const answer = await api<Explained>('POST', '/explain', { body: `{${subject}${call}}` });
    setShown(answer.ok ? { answer: answer.body } : { problem: answer.message });
  }

  return (
    <div class="halves">
      <section class="card">
        <Form onSubmit={ask}>
          <h2 class="wide spread">
            Who{' '}
            <Choice
              label="Describe the caller by"
              draft={mode}
              options={{ '': 'Identity', claims: 'Claims' }}
            />
          </h2>
          {mode.value ? (
            <Field
              label="The claims of a token, as JSON"
              draft={claims}
              rows={6}
              required
              hint='{ "sub": "…", "groups": ["qa"] }'
            />
          ) : (
            <>
              <Field label="Verified email" draft={who.email} />
              <Field label="Domain" draft={who.domain} />
              <Field label="Subject" draft={who.sub} hint="Finds their marks and stops" />
              <Field label="Client" draft={who.client} />
              <Field label="Scopes" draft={scopes} />
              <Select label="Issuer" draft={issuer} options={me.issuers} />
            </>
          )}
          <h2 class="wide">Calls what</h2>
          <Field label="Capability" draft={capability} hint="Tool, prompt:… or resource:…" />
          <Select label="Upstream" draft={upstream} options={me.upstreams} />
          <Field label="Arguments, as JSON" draft={args} rows={3} hint="{}" />
          <div class="wide">
            <button class="primary">Explain</button>
          </div>
        </Form>
      </section>
      <div aria-live="polite">
        <Problem>{shown.problem}</Problem>
        {shown.answer && <Explanation {...shown.answer} />}
        {!shown.answer && !shown.problem && (
          <Empty title="Why can or can't they call that?">
            Describe a caller and, if you like, a call. The policy in force answers, and nothing is run.
          </Empty>
        )}
      </div>
    </div>
  );
}

function Explanation({ principal, rules, guards, call }: Explained) {
  return (
    <section class="card explanation">
      {call && <Verdict {...call} />}
      {call && (
        <Settings title="It needs" none="No entry tables this capability." items={call.entries}>
          {({ permission, held }) => (
            <span class={held ? '' : 'alarm'}>{`${permission}, ${held ? 'held' : 'not held'}`}</span>
          )}
        </Settings>
      )}
      <Settings title="Rules that match" none="None, so this caller has no role." items={rules}>
        {({ deny, roles }) =>
          deny ? <span class="alarm">Denies everything</span> : `Grants ${roles.join(', ')}`
        }
      </Settings>
      <Settings title="Guards and controls that apply" none="None." items={guards}>
        {({ name }) => <Text>{name}</Text>}
      </Settings>
      <div>
        <h3>Permissions</h3>
        <p>{principal.permissions.join(', ') || 'None.'}</p>
      </div>
    </section>
  );
}

function Verdict({ outcome, reason, message, detail, source, terms, marks }: ExplainedCall) {
  const lines = [
    message && `The caller is told: “${message}”`,
    detail && `Cause: ${detail}.`,
    marks.length > 0 && `The caller carries the marks ${marks.join(', ')}.`,
    ...(terms?.approvers.map((list) => `It waits for ${list.join(' or ')}.`) ?? []),
    ...(terms?.budgets.map(({ calls, per }) => `It counts against ${calls} per ${period(per)}.`) ?? []),
    ...(terms?.marks.map((mark) => `It marks the caller ${mark}.`) ?? []),
  ];
  return (
    <div class={`callout ${TONES[outcome]}`}>
      <h2>
        {outcome === 'held' ? 'Held for approval' : sentence(outcome)} {reason && <code>{reason}</code>}
      </h2>
      <p>
        <Text>{lines.filter(Boolean).join(' ')}</Text>
      </p>
      {source && <Where {...source} />}
    </div>
  );
}

function Where({ path, file, line }: SettingLocation) {
  return (
    <span class="small" title={file}>
      <Code>{file ? `${path} (${file.split(/[/\\]/).at(-1)}:${line})` : path}</Code>
    </span>
  );
}

interface SettingsProps<Item> {
  readonly title: string;
  readonly none: string;
  readonly items: readonly Item[];
  readonly children: (item: Item) => ComponentChildren;
}

function Settings<Item extends SettingLocation>({ title, none, items, children }: SettingsProps<Item>) {
  return (
    <div>
      <h3>{title}</h3>
      {items.length === 0 && <p>{none}</p>}
      {items.map((item) => (
        <p key={item.path} class="spread">
          <span>{children(item)}</span>
          <span class="muted">
            <Where {...item} />
          </span>
        </p>
      ))}
    </div>
  );
}
