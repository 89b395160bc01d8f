import { plural } from '../terminal.ts';
import { MAX_CLIENTS, MAX_TOOLS } from './usage.ts';
import type { Sizes, ToolUsage } from './usage.ts';

const SMALLEST_BUDGET = 10;
const MAX_NAME = 150;

type Suggestions = ReturnType<typeof suggestGuards>;

/** The config trims names, so it cannot hold one that starts or ends with a space. */
const isWritable = (name: string) => name !== '' && name === name.trim();

/** One guard per client. `taken` has the names of the config's own guards. */
export function suggestGuards({ clients, skipped }: ToolUsage, headroom: number, taken: ReadonlySet<string>) {
  const names = new Set(taken);
  const notes: string[] = [];
  const budget = (sizes: Sizes, per: string) =>
    sizes.count > 0 ? [{ calls: Math.max(SMALLEST_BUDGET, Math.ceil(sizes.usual * headroom)), per }] : [];

  const suggestions = [...clients]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([client, { tools, runs, hours, calls }]) => {
      if (!isWritable(client)) {
        notes.push(`No guard can name the client ${JSON.stringify(client)}.`);
        return [];
      }
      const used = [...tools].sort();
      // A guard has no way to write a plain star, and as a wildcard it would let in more than was used.
      const isExact = (tool: string) => isWritable(tool) && !tool.includes('*');
      return {
        guard: {
          name: freeName(client.slice(0, MAX_NAME).trim().toWellFormed(), names),
          match: { client },
          allowTools: used.filter(isExact),
          budgets: [...budget(runs, 'session'), ...budget(hours, '1h')],
        },
        leftOut: used.filter((tool) => !isExact(tool)),
        calls,
        runs: summaryOf(runs),
        hours: summaryOf(hours),
      };
    });
  if (skipped.withoutClient > 0)
    notes.push(
      `${plural(skipped.withoutClient, 'call')} came from tokens that name no client. All of these guards apply to such tokens at once.`,
    );
  if (skipped.beyondLimits > 0)
    notes.push(
      `${plural(skipped.beyondLimits, 'call')} went uncounted, beyond ${plural(MAX_CLIENTS, 'client')} or ${plural(MAX_TOOLS, 'tool name')}. Narrow with --client or --since.`,
    );
  return { suggestions, notes };
}

const summaryOf = ({ count, usual, largest }: Sizes) => ({ count, usual, largest });

function freeName(wanted: string, names: Set<string>): string {
  let name = wanted;
  for (let count = 2; names.has(name); count++) name = `${wanted}-${count}`;
  names.add(name);
  return name;
}

/** A JSON string is a YAML string, and `$${` keeps the config from filling in a `${`. */
const quoted = (text: string) => JSON.stringify(text.replaceAll('${', () => '$${'));

export function guardsText({ suggestions, notes }: Suggestions): string[] {
  const guards = suggestions.flatMap(({ guard, leftOut, calls, runs, hours }) => [
    `  # ${plural(calls, 'call')} in ${plural(runs.count, 'run')}. A run usually makes up to ${runs.usual} (at most ${runs.largest}),` +
      ` and a caller in an hour up to ${hours.usual} (at most ${hours.largest}).`,
    ...leftOut.map(
      (tool) =>
        `  # It also used ${JSON.stringify(tool)}, which no pattern names exactly, so this guard takes it away.`,
    ),
    `  - name: ${quoted(guard.name)}`,
    `    match: { client: [${quoted(guard.match.client)}] }`,
    `    allowTools:${guard.allowTools.length > 0 ? '' : ' []'}`,
    ...guard.allowTools.map((tool) => `      - ${quoted(tool)}`),
    '    budgets:',
    ...guard.budgets.map((budget) => `      - { calls: ${budget.calls}, per: ${budget.per} }`),
  ]);
  return [
    ...notes.map((note) => `# ${note}`),
    ...(guards.length > 0
      ? ['guards:', ...guards]
      : ['# No tool call was counted, so there is nothing to suggest.']),
  ];
}
