import type { Me, RunDetailView } from '../../../admin/types.ts';
import { api, controlPath } from '../../api.ts';
import { confirmed, report } from '../../parts/overlays.tsx';
import { nameOf } from '../../words.ts';

/** Three buttons that stay where they are, so that a change from elsewhere never turns one into another. */
export function RunActions({ run, me, onChange }: { run: RunDetailView; me: Me; onChange: () => void }) {
  const { id, principal, upstream, halts } = run;
  const { issuer, sub, client } = principal;
  const whom = `${nameOf(principal)}${client ? ` through ${client}` : ''} on ${upstream}`;
  const own = halts.filter(({ covers }) => covers === 'agent');

  async function pause() {
    // Only a token that names no client matches this placeholder.
    const body = { match: { issuer, sub, client: client ?? '(none)' }, upstreams: [upstream], paused: true };
    report(await api('PUT', controlPath(`pause-${id}`), { body }), `Paused ${whom}.`);
  }

  async function resume() {
    const wider = halts.filter((halt) => !own.includes(halt)).map(({ control }) => control);
    const stays = wider.length > 0 ? ` Its calls are still refused by ${wider.join(' and ')}.` : '';
    const text = `This lifts what is on ${whom} alone.${stays}`;
    if (!(await confirmed({ title: 'Resume this agent?', text, action: 'Resume agent' }))) return;
    for (const { control } of own)
      if (!report(await api('DELETE', controlPath(control)), `Resumed ${whom}.${stays}`)) return;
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
          <button disabled={own.length > 0} onClick={press(pause)}>
            Pause
          </button>
          <button disabled={own.length === 0} onClick={press(resume)}>
            Resume
          </button>
        </>
      )}
      {run.mayStop && (
        <button
          class="danger"
          disabled={own.some(({ state }) => state === 'stopped') && run.state !== 'open'}
          onClick={press(stop)}
        >
          Stop
        </button>
      )}
    </>
  );
}
