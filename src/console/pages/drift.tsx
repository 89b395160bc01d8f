import type { CountedPage, Drift } from '../../admin/types.ts';
import { Badge, Code, Text } from '../parts/text.tsx';
import { count } from '../words.ts';

export function Drifted({ items, total }: CountedPage<Drift>) {
  return (
    <section class="callout bad drift">
      <h2>
        {total === 1 ? 'One definition differs' : `${count(total)} definitions differ`} from the lock file
      </h2>
      <p>
        A model obeys these texts, so read each change. <code>gatehouse pin</code> shows them in full, and
        asks before it accepts them.
      </p>
      {items.map(({ upstream, capability, refused, pinned, offered }) => (
        <details key={`${upstream} ${capability}`} open={total === 1}>
          <summary>
            <Code>{capability}</Code> on {upstream}{' '}
            <Badge tone={refused ? 'bad' : 'warn'}>
              {refused ? 'Hidden and refused' : 'In use, shown as pinned'}
            </Badge>
          </summary>
          <div class="sides">
            <Side title="Pinned" text={pinned} other={offered} />
            <Side title="Offered now" text={offered} other={pinned} />
          </div>
        </details>
      ))}
      {total > items.length && <p>and {count(total - items.length)} more</p>}
    </section>
  );
}

/** One definition, with the lines marked that the other one lacks. */
function Side({
  title,
  text,
  other,
}: {
  title: string;
  text: string | undefined;
  other: string | undefined;
}) {
  const bare = (line: string) => line.replace(/,$/, '');
  const shared = new Set((other ?? text)?.split('\n').map(bare));
  return (
    <figure>
      <figcaption>{title}</figcaption>
      <pre>
        {(text ?? 'Nothing').split('\n').map((line, at) => (
          <span key={at} class={text && !shared.has(bare(line)) ? 'differs' : undefined}>
            <Text>{line}</Text>
          </span>
        ))}
      </pre>
    </figure>
  );
}
