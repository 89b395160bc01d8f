import type { ChartPoint, DecisionChart } from '../../admin/types.ts';
import { count, minuteOfDay } from '../words.ts';

const MAX_BARS = 72;
const HEIGHT = 100;

const sum = (points: readonly ChartPoint[]): ChartPoint => ({
  at: points[0]?.at ?? 0,
  allowed: points.reduce((total, point) => total + point.allowed, 0),
  held: points.reduce((total, point) => total + point.held, 0),
  refused: points.reduce((total, point) => total + point.refused, 0),
});

export function Chart({ items: points, exact }: DecisionChart) {
  const step = Math.ceil(points.length / MAX_BARS);
  const bars = Array.from({ length: Math.ceil(points.length / step) }, (_, index) =>
    sum(points.slice(index * step, (index + 1) * step)),
  );
  const peak = Math.max(...bars.map((bar) => bar.allowed + bar.held + bar.refused));
  // A few refusals among many calls must still show.
  const heightOf = (calls: number) => calls && Math.max(2, (calls / peak) * (HEIGHT - 2));
  const words = ({ allowed, held, refused }: ChartPoint) =>
    `${count(allowed)} allowed, ${count(held)} held, ${count(refused)} refused`;
  const total = sum(points);

  return (
    <>
      <div class="totals">
        <p class="allowed">
          <strong>{count(total.allowed)}</strong> allowed
        </p>
        <p class="held">
          <strong>{count(total.held)}</strong> held
        </p>
        <p class="refused">
          <strong>{count(total.refused)}</strong> refused
        </p>
      </div>
      <svg
        viewBox={`0 0 ${bars.length} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={words(total)}
      >
        {bars.map((bar, index) => {
          const [allowed, held, refused] = [heightOf(bar.allowed), heightOf(bar.held), heightOf(bar.refused)];
          const place = { x: index + 0.12, width: 0.76 };
          return (
            <g key={index}>
              <title>{`${minuteOfDay(bar.at)}: ${words(bar)}`}</title>
              <rect class="slot" {...place} y={0} height={HEIGHT} />
              <rect class="allowed" {...place} y={HEIGHT - refused - held - allowed} height={allowed} />
              <rect class="held" {...place} y={HEIGHT - refused - held} height={held} />
              <rect class="refused" {...place} y={HEIGHT - refused} height={refused} />
            </g>
          );
        })}
      </svg>
      <div class="axis muted">
        <span>{minuteOfDay(total.at)}</span>
        <span>
          {exact
            ? `Peak: ${count(peak)} in ${step === 1 ? 'a minute' : `${step} minutes`}`
            : 'Counts only the rows that are kept'}
        </span>
        <span>now</span>
      </div>
    </>
  );
}
