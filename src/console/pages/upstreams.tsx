import type { CountedPage, Drift, Page, UpstreamView } from '../../admin/types.ts';
import { useLive } from '../live.ts';
import { Heading, Loaded } from '../parts/states.tsx';
import { Badge, Relative, Text } from '../parts/text.tsx';
import type { Tone } from '../parts/text.tsx';
import { whyOf } from '../reasons.ts';
import { count, plural } from '../words.ts';
import { Drifted } from './drift.tsx';

export function UpstreamsPage({ drift }: { drift: CountedPage<Drift> | undefined }) {
  const live = useLive<Page<UpstreamView>>('/upstreams');
  return (
    <>
      <Heading
        title="Upstreams"
        about="The servers behind the gateway, as the replica that answers has seen them since it started."
      />
      {drift && drift.total > 0 && <Drifted {...drift} />}
      <Loaded live={live}>
        {({ items }) => (
          <div class="panels">
            {items.map((upstream) => (
              <Upstream key={upstream.name} {...upstream} />
            ))}
          </div>
        )}
      </Loaded>
    </>
  );
}

function healthOf({ check, checkable }: UpstreamView): [string, Tone] {
  if (!check) return [checkable ? 'Checking…' : 'Not checked', 'plain'];
  return check.fault ? ['Not reachable', 'bad'] : ['Reachable', 'good'];
}

function Upstream(upstream: UpstreamView) {
  const { name, location, check, checkable, processes, answers, errors, latency, drifted } = upstream;
  const [health, tone] = healthOf(upstream);
  const facts = {
    Protocol: check?.version ?? 'Not known',
    Definitions:
      drifted === undefined ? 'Not pinned' : drifted > 0 ? `${count(drifted)} changed` : 'As pinned',
    Answered: plural(answers, 'request'),
    'Time to answer': latency
      ? `${count(latency.mean)} ms on average${latency.p95 ? `, 95% within ${count(latency.p95)} ms` : ''}`
      : '–',
    ...(processes !== undefined && { Processes: count(processes) }),
  };
  return (
    <section class="card" aria-label={name}>
      <h2>
        {name} <Badge tone={tone}>{health}</Badge>
      </h2>
      <p class="muted small">
        <Text>{`A server ${location}. `}</Text>
        {!checkable && 'Only callers have credentials for it, so the gateway cannot check it.'}
        {check && (
          <>
            Checked <Relative at={check.at} />.
          </>
        )}
      </p>
      {check?.fault && (
        <p class="callout bad">
          <Text>{check.fault}</Text>
        </p>
      )}
      <dl class="facts two">
        {Object.entries(facts).map(([title, value]) => (
          <div key={title}>
            <dt>{title}</dt>
            <dd>
              <Text>{value}</Text>
            </dd>
          </div>
        ))}
        <div class="wide">
          <dt>Errors</dt>
          {Object.keys(errors).length === 0 && <dd>None</dd>}
          {Object.entries(errors).map(([reason, times]) => (
            <dd key={reason}>{`${count(times)} × ${whyOf(reason) ?? reason}`}</dd>
          ))}
        </div>
      </dl>
    </section>
  );
}
