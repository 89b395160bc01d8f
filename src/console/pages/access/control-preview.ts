import type { ControlPreview, CountedPage } from '../../../admin/types.ts';
import { count, nameOf, plural, sentence } from '../../words.ts';

function some<Item>({ items, total }: CountedPage<Item>, name: (item: Item) => string): string {
  return (
    items.map(name).join(', ') + (total > items.length ? ` and ${count(total - items.length)} more` : '')
  );
}

/** Says whom and what a control would narrow, a line for each. */
export function describePreview({
  everyone,
  callers,
  recentCallers,
  capabilities,
  replaces,
  warnings,
}: ControlPreview): string {
  const whom = some(callers, (caller) => `${nameOf(caller)}${caller.client ? ` (${caller.client})` : ''}`);
  const recent = plural(recentCallers, 'recent caller');
  const lines = [
    everyone
      ? 'Whom: everyone.'
      : callers.total > 0
        ? `Whom: ${count(callers.total)} of ${recent}: ${whom}.`
        : `Whom: none of ${recent}. Check the spelling.`,
    capabilities.total > 0
      ? `What: ${some(capabilities, ({ capability, upstream }) => `${capability} on ${upstream}`)}.`
      : 'What: nothing that the policy declares. Check the spelling.',
    replaces &&
      `It replaces the control ${replaces.name} that ${nameOf(replaces.by)} set: ${JSON.stringify(replaces.guard)}`,
    ...warnings.map(({ message, fix = '' }) => `${sentence(message)}. ${fix}`),
  ];
  return lines.filter(Boolean).join('\n');
}
