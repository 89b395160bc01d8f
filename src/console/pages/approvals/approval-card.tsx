import { useEffect, useMemo, useState } from 'preact/hooks';
import type { ApprovalStatusView, ApprovalView, Me } from '../../../admin/types.ts';
import { api } from '../../api.ts';
import { useDraft } from '../../drafts.ts';
import { useNow } from '../../live.ts';
import { isLong, layOut } from '../../parts/arguments.tsx';
import { report } from '../../parts/overlays.tsx';
import { Dialled } from '../../parts/table.tsx';
import { Badge, Code, hasRightToLeft, hasUnseen, Person, Relative, Text } from '../../parts/text.tsx';
import { approversOf, count, countdown, nameOf } from '../../words.ts';
import { CallsBefore, ENDINGS, Progress } from './approval-status.tsx';

interface ApprovalCardProps {
  readonly approval: ApprovalView<string>;
  readonly status: ApprovalStatusView | undefined;
  readonly me: Me;
  readonly onDecided: () => void;
}

/** A card can appear under a click that was meant for something else. */
const ARMING_MS = 600;

export function ApprovalCard({ approval, status, me, onDecided }: ApprovalCardProps) {
  const { id, digest, capability, upstream, principal, arguments: args, meta, mayDecide } = approval;
  const text = args && args + (meta ?? '');
  const reason = useDraft(`reason ${id}`);
  const [ready, setReady] = useState(false);
  const [decided, setDecided] = useState(false);
  const [whole, setWhole] = useState(() => !isLong(text ?? ''));
  const left = approval.expiresAt - useNow();
  const outcome = status && status.state !== 'pending' ? ENDINGS[status.state] : undefined;
  const laidOut = useMemo(() => [args, meta].map((each) => layOut(each ?? '', whole)), [text, whole]);
  const suspect = useMemo(() => hasUnseen(text ?? ''), [text]);
  const rightToLeft = useMemo(
    () => [text, capability, nameOf(principal), principal.client].some((each) => hasRightToLeft(each ?? '')),
    [text],
  );
  useEffect(() => {
    const timer = setTimeout(() => setReady(true), ARMING_MS);
    return () => clearTimeout(timer);
  }, []);

  const open = ready && !outcome && !decided;
  async function decide(decision: 'approve' | 'deny') {
    setReady(false);
    const body = {
      decision,
      digest,
      reason: decision === 'deny' && reason.value.trim() ? reason.value : undefined,
    };
    const done = decision === 'approve' ? 'Approved' : 'Denied';
    if (report(await api('POST', `/approvals/${id}`, { body }), `${done} ${capability}.`)) setDecided(true);
    setReady(true);
    onDecided();
  }

  return (
    <article class={outcome ? 'card approval ended' : 'card approval'} aria-labelledby={`title-${id}`}>
      <header>
        <h2 id={`title-${id}`}>
          <Code>{capability}</Code>
        </h2>
        <span class="verdict">
          {outcome ? (
            <Badge tone={outcome[1]}>{outcome[0]}</Badge>
          ) : (
            <Badge tone={left < 60_000 ? 'bad' : 'warn'}>{countdown(left)} left</Badge>
          )}
        </span>
      </header>
      {approval.description && (
        <div class="description" tabIndex={0} role="note" aria-label="Pinned description">
          <h3>What it does, as pinned</h3>
          {approval.description.split('\n').map((line, at) => (
            <p key={at}>
              <Text>{line}</Text>
            </p>
          ))}
        </div>
      )}
      <dl class="facts">
        <div class="long">
          <dt>{approval.own ? 'For you' : 'For'}</dt>
          <dd>
            <a href={me.may.view ? `#/people/${approval.person}` : undefined}>
              <Person who={principal} />
            </a>
          </dd>
        </div>
        <div>
          <dt>Client</dt>
          <dd>
            <Text>{principal.client ?? '–'}</Text>
          </dd>
        </div>
        <div>
          <dt>Upstream</dt>
          <dd>{upstream}</dd>
        </div>
        {approval.endpoint && (
          <div class="long">
            <dt>Called</dt>
            <dd>
              <Dialled {...approval} />
            </dd>
          </div>
        )}
        <div>
          <dt>Held</dt>
          <dd class="clip">
            <Relative at={approval.openedAt} />
          </dd>
        </div>
      </dl>
      <CallsBefore calls={status?.before} />
      {suspect && (
        <p class="callout warn">
          These arguments hold invisible or direction-changing characters, shown here as \u escapes.
        </p>
      )}
      {rightToLeft && (
        <p class="callout warn">
          This call holds right-to-left script. It is drawn left to right, in stored order, so its words look
          reversed.
        </p>
      )}
      {text !== undefined && (
        <pre class={whole ? 'arguments' : 'arguments folded'} aria-label="Arguments">
          {laidOut[0]}
        </pre>
      )}
      {meta !== undefined && (
        <>
          <p class="muted small">The server also gets this metadata (_meta), which the approval covers.</p>
          <pre class={whole ? 'arguments' : 'arguments folded'} aria-label="Metadata">
            {laidOut[1]}
          </pre>
        </>
      )}
      {!whole && (
        <button class="unfold" onClick={() => setWhole(true)}>
          Show all {count(text?.length ?? 0)} characters{mayDecide && ' to approve'}
        </button>
      )}
      <Progress status={status} />
      {mayDecide ? (
        <footer>
          <input
            aria-label="Reason for denying"
            placeholder="To deny, say why and press Enter"
            maxLength={1000}
            value={reason.value}
            readOnly={Boolean(outcome)}
            onInput={(event) => reason.set(event.currentTarget.value)}
            onKeyDown={({ key, isComposing }) =>
              void (key === 'Enter' && !isComposing && open && reason.value.trim() && decide('deny'))
            }
          />
          <button class="danger" aria-disabled={!open} onClick={() => void (open && decide('deny'))}>
            Deny
          </button>
          <button
            class="primary"
            aria-disabled={!open || !whole}
            onClick={() => void (open && whole && decide('approve'))}
          >
            Approve
          </button>
        </footer>
      ) : (
        <p class="muted small">
          {approval.own
            ? 'Someone else must decide this call.'
            : 'Only its caller and its approvers see the arguments.'}{' '}
          It waits for {approversOf(approval.approvers)}.
        </p>
      )}
    </article>
  );
}
