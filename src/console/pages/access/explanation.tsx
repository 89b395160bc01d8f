import type { ComponentChildren } from 'preact';
import type { Explained, ExplainedCall, SettingLocation } from '../../../admin/types.ts';
import { Code, Text } from '../../parts/text.tsx';
import { approversOf, period, sentence } from '../../words.ts';

const TONES = { allowed: 'good', held: 'warn', refused: 'bad' } as const;

export function Explanation(explained: Explained) {
  const { call, unchecked = [] } = explained;
  return (
    <section class="card explanation">
      {call && <Verdict {...call} />}
      {unchecked.length > 0 && <p class="muted">Not checked: {unchecked.join('; ')}.</p>}
      {call && (
        <Settings title="It needs" none="No entry declares this capability." items={call.entries}>
          {({ permission, held }) => (
            <span
              class={held ? '' : 'alarm'}
            >{`${permission}, ${held ? 'which they have' : 'which they lack'}`}</span>
          )}
        </Settings>
      )}
      <Grounds {...explained} />
    </section>
  );
}

/** The rules that give a caller their roles, and the guards that narrow them. */
export function Grounds({ principal, rules, guards }: Explained) {
  return (
    <>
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
    </>
  );
}

function Verdict(call: ExplainedCall) {
  const { outcome, reason, message, detail, source, terms, marks, endpoint } = call;
  const lines = [
    endpoint && `On ${endpoint}, this is ${call.capability} of ${call.upstream}.`,
    message && `The caller is told: “${message}”`,
    detail && `Cause: ${detail}.`,
    marks.length > 0 && `The caller carries the marks ${marks.join(', ')}.`,
    outcome === 'held' && `It waits for ${approversOf(terms?.approvers ?? [])}.`,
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
