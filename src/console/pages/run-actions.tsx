import type { Me, RunDetailView } from '../../admin/types.ts';
import { api, controlPath } from '../api.ts';
import { confirmed, report } from '../parts/overlays.tsx';
import { nameOf } from '../words.ts';

/** Three buttons that stay where they are, so that a change from elsewhere never turns one into another. */
export function RunActions({ run, me, onChange }: { run: RunDetailView; me: Me; onChange: () => void }) {
  const { id, principal, upstream, halts } = run;
  const { issuer, sub, client } = principal;
  const whom = `${nameOf(principal)}${client ? ` through ${client}` : ''} on ${upstream}`;

  async function pause() {
    const body = { match: { issuer, sub, client }, upstreams: [upstream], paused: true };
    report(await api('PUT', controlPath(`pause-${id}`), { body }), `Paused ${whom}.`);
  }

  async function resume() {
    const names = halts.map(({ control }) => control);
    const text = `This removes ${names.join(' and ')}, for everyone whom that covers.`;
    if (!(await confirmed({ title: 'Resume this agent?', text, action: 'Resume agent' }))) return;
    for (const name of names) if (!report(await api('DELETE', controlPath(name)), `Resumed ${whom}.`)) return;
  }

  async function stop() {
    const text = `This ends the run's streams and its upstream session. Calls by ${whom} are then refused until an operator resumes them.`;
    if (await confirmed({ title: 'Stop this run?', text, action: 'Stop run' }))
      report(await api('POST', `/runs/${id}/stop`), `Stopped ${whom}.`);
  }

  const press = (action: () => Promise<void>) => () => void action().then(onChange);
  return (
    <>
      {me.may.operate && (
        <>
          <button disabled={halts.length > 0} onClick={press(pause)}>
            Pause
          </button>
          <button disabled={halts.length === 0} onClick={press(resume)}>
            Resume
          </button>
        </>
      )}
      {run.mayStop && (
        <button
          class="danger"
          disabled={halts.some(({ state }) => state === 'stopped') && run.state !== 'open'}
          onClick={press(stop)}
        >
          Stop
        </button>
      )}
    </>
  );
}
