import { useEffect, useState } from 'preact/hooks';
import type { CallerView, CallSummary, Explained, Me, Page, PersonView } from '../../../admin/types.ts';
import { api, withQuery } from '../../api.ts';
import { useChoice, useDraft } from '../../drafts.ts';
import type { FieldDraft } from '../../drafts.ts';
import { useLive, useSettled } from '../../live.ts';
import { Choice, Field, Form, Select } from '../../parts/fields.tsx';
import { Empty, Problem } from '../../parts/states.tsx';
import { revealPlainly } from '../../parts/text.tsx';
import { commaList, jsonFault, nameOf } from '../../words.ts';
import { Explanation } from './explanation.tsx';

type ExplainPreset = Partial<Record<'caller' | 'upstream' | 'capability', string | undefined>>;

const targetsOf = ({ upstreams, endpoints }: Me) => [...upstreams, ...endpoints];

export const explainLink = ({ caller, upstream, capability }: ExplainPreset) =>
  withQuery('#/access/explain', { caller, upstream, capability });

/** The link for a call that was not allowed, where the gate can be asked about it. */
export function explainCall(me: Me, call: CallSummary & ExplainPreset): string | undefined {
  const { caller, endpoint, member, calledAs } = call;
  const upstream = calledAs ? endpoint : (member ?? call.upstream);
  const capability = calledAs ?? call.capability;
  const isKnown = caller && capability && targetsOf(me).includes(upstream ?? '');
  return isKnown && call.verdict !== 'allowed' ? explainLink({ caller, upstream, capability }) : undefined;
}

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
  const [caller, capability, args] = [useField('caller'), useField('capability'), useField('arguments')];
  const upstream = useChoice('explain upstream', targetsOf(me));
  const [shown, setShown] = useState<{ answer?: Explained; problem?: string }>({});
  const [isLinked, setLinked] = useState(false);
  useEffect(() => {
    const linked = new URLSearchParams(location.hash.split('?')[1]);
    if (!linked.has('caller')) return;
    for (const [name, draft] of Object.entries({ caller, upstream, capability, args }))
      draft.set(linked.get(name) ?? '');
    mode.set('');
    setLinked(true);
  }, []);
  useEffect(() => void (isLinked && ask()), [isLinked]);

  async function ask() {
    if (!mode.value && !caller.value) return setShown({ problem: 'choose a caller.' });
    const argsText = args.value.trim() || '{}';
    const [claimsFault, argsFault] = [
      mode.value === 'claims' && jsonFault(claims.value),
      jsonFault(argsText),
    ];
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
    const described = JSON.stringify(mode.value ? { identity } : { caller: caller.value }).slice(1, -1);
    const subject = mode.value === 'claims' ? `"claims":${claims.value}` : described;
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
              options={{ '': 'Recent caller', identity: 'Identity', claims: 'Claims' }}
            />
          </h2>
          {!mode.value ? (
            <CallerPicker draft={caller} />
          ) : mode.value === 'claims' ? (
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
          <Select label="Upstream or endpoint" draft={upstream} options={targetsOf(me)} />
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

function CallerPicker({ draft }: { draft: FieldDraft }) {
  const search = useDraft('explain search');
  const found =
    useLive<Page<CallerView>>(withQuery('/people', { search: useSettled(search.value) })).data?.items ?? [];
  const chosen =
    useLive<PersonView>(draft.value ? `/people/${draft.value.split('.')[0]}` : undefined).data?.callers ?? [];
  const callers = new Map(
    [...chosen, ...found].filter(({ seenAt }) => seenAt).map((each) => [each.id, each.principal]),
  );
  return (
    <>
      <Field label="Find" draft={search} hint="Email, key or client" />
      <label class="field">
        <span>Caller</span>
        <select value={draft.value} onChange={(event) => draft.set(event.currentTarget.value)}>
          <option value="">Choose…</option>
          {[...callers].map(([id, who]) => (
            <option key={id} value={id} selected={id === draft.value}>
              {revealPlainly(`${nameOf(who)}${who.client ? ` (${who.client})` : ''}`)}
            </option>
          ))}
        </select>
      </label>
    </>
  );
}
