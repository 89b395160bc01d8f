import { capabilityLabel, KINDS, parseCapabilityLabel } from '../../core/capability.ts';
import type { Capability, Kind } from '../../core/capability.ts';
import { LIST_KEYS } from '../../policy/compile/guard-lists.ts';
import type { Policy } from '../../policy/policy.ts';
import { plural } from '../terminal.ts';
import { MAX_CLIENTS, MAX_NAMES } from './usage.ts';
import type { Sizes, TrailUsage } from './usage.ts';

const SMALLEST_BUDGET = 10;
const MAX_NAME = 150;
/** A client that has read more URIs under one entry than this will read yet others, so it gets the entry's pattern. */
const MAX_URIS_PER_ENTRY = 10;

type Suggestions = ReturnType<typeof suggestGuards>;

/** The config trims names, so it cannot hold one that starts or ends with a space. */
const isWritable = (name: string) => name !== '' && name === name.trim();

/** A guard has no way to write a plain star or brace, and as a wildcard it would let in more than was used. */
const isExact = ({ kind, name }: Capability) =>
  isWritable(name) && !(kind === 'resource' ? /[*{}]/ : /\*/).test(name);

function allowListsFor(used: readonly Capability[], { grants }: Policy) {
  const namesOf = (kind: Kind) => used.flatMap((each) => (each.kind === kind ? each.name : []));
  const entryOf = (name: string) => {
    const found = grants.upstreams
      .values()
      .map(({ resource }) => resource.requirementOf({ kind: 'resource', name }));
    return found.find((requirement) => typeof requirement === 'object')?.entries[0]?.key ?? name;
  };
  const byEntry = [...Map.groupBy(namesOf('resource'), entryOf)];
  return {
    allowTools: namesOf('tool'),
    allowPrompts: namesOf('prompt'),
    allowResources: byEntry.flatMap(([key, uris]) => (uris.length > MAX_URIS_PER_ENTRY ? key : uris)),
  };
}

/** One guard per client, named apart from the policy's own. */
export function suggestGuards({ clients, skipped }: TrailUsage, headroom: number, policy: Policy) {
  const names = new Set(policy.guards.map(({ name }) => name));
  const notes: string[] = [];
  const budget = (sizes: Sizes, per: string) =>
    sizes.count > 0 ? [{ calls: Math.max(SMALLEST_BUDGET, Math.ceil(sizes.usual * headroom)), per }] : [];

  const suggestions = [...clients]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([client, { used: labels, runs, hours, calls }]) => {
      if (!isWritable(client)) {
        notes.push(`No guard can name the client ${JSON.stringify(client)}.`);
        return [];
      }
      const used = [...labels].sort().map(parseCapabilityLabel);
      return {
        guard: {
          name: freeName(client.slice(0, MAX_NAME).trim().toWellFormed(), names),
          mode: 'observe',
          match: { client },
          ...allowListsFor(used.filter(isExact), policy),
          budgets: [...budget(runs, 'session'), ...budget(hours, '1h')],
        },
        leftOut: used.filter((each) => !isExact(each)).map(capabilityLabel),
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
      `${plural(skipped.beyondLimits, 'call')} went uncounted, beyond ${plural(MAX_CLIENTS, 'client')} or ${plural(MAX_NAMES, 'name')}. Narrow with --client or --since.`,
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
      (label) =>
        `  # It also used ${JSON.stringify(label)}, which no pattern names exactly, so this guard takes it away.`,
    ),
    `  - name: ${quoted(guard.name)}`,
    `    mode: ${guard.mode}`,
    `    match: { client: [${quoted(guard.match.client)}] }`,
    ...KINDS.map((kind) => LIST_KEYS[kind].allow).flatMap((key) => [
      `    ${key}:${guard[key].length > 0 ? '' : ' []'}`,
      ...guard[key].map((name) => `      - ${quoted(name)}`),
    ]),
    '    budgets:',
    ...guard.budgets.map((budget) => `      - { calls: ${budget.calls}, per: ${budget.per} }`),
  ]);
  return [
    ...notes.map((note) => `# ${note}`),
    ...(guards.length > 0
      ? ['guards:', ...guards]
      : ['# No call was counted, so there is nothing to suggest.']),
  ];
}
