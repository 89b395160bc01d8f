import { foldCase } from '../../core/text/fold.ts';
import type { AuditRecord } from '../record.ts';
import { chainsOf, CLOCK_MARGIN, recordsIn } from './records.ts';
import type { FoundRecord, ReadingHooks, TrailFile } from './records.ts';

/** `unfinished` is an attempt whose outcome is not in the files. */
export const OUTCOMES = ['success', 'failure', 'denied', 'refused', 'unfinished'] as const;
/** How many later rows wait for a slow call's outcome. Past that they go first, and its row comes when it ends. */
const MAX_WAITING = 20_000;
const ARGUMENTS = ',"arguments":';

export interface CallQuery extends Partial<
  Record<'email' | 'sub' | 'client' | 'tokenId' | 'upstream' | 'capability', string>
> {
  readonly outcome?: readonly string[];
  /** Both bounds are included. */
  readonly since?: number;
  readonly until?: number;
}

/** One call: its attempt joined with its outcome, or its denial. */
export interface CallRow {
  readonly time: number;
  readonly record: AuditRecord;
  /** JSON text, since parsing it would round long numbers. */
  readonly arguments: string | undefined;
  outcome: (typeof OUTCOMES)[number];
  ending?: Pick<AuditRecord, 'reason' | 'durationMs' | 'event'>;
}

/** The calls in some audit files, in the order of their start, a batch at a time. */
export async function* searchCalls(
  paths: readonly string[],
  query: CallQuery,
  hooks: ReadingHooks,
): AsyncGenerator<CallRow[]> {
  const { since = -Infinity, until = Infinity, outcome } = query;
  const isWanted = (row: CallRow) =>
    row.time >= since && row.time <= until && (outcome?.includes(row.outcome) ?? true);
  const chains = (await chainsOf(paths, hooks)).map((files) => ({
    source: callsOfChain(files, query, hooks),
    rows: [] as CallRow[],
    done: false,
  }));
  for (;;) {
    for (const chain of chains) {
      while (!chain.done && chain.rows.length === 0) {
        const next = await chain.source.next();
        if (next.done) chain.done = true;
        else chain.rows = next.value.filter(isWanted);
      }
    }
    const open = chains.filter(({ rows }) => rows.length > 0);
    if (open.length === 0) return;
    // No chain has an earlier row to come than the last of its batch.
    const horizon = Math.min(...open.map(({ rows }) => rows.at(-1)?.time ?? 0));
    const due = open.flatMap(({ rows }) =>
      rows.splice(0, rows.findLastIndex(({ time }) => time <= horizon) + 1),
    );
    yield due.sort((one, other) => one.time - other.time);
  }
}

async function* callsOfChain(
  files: readonly TrailFile[],
  query: CallQuery,
  hooks: ReadingHooks,
): AsyncGenerator<CallRow[]> {
  const { since = -Infinity, until = Infinity } = query;
  const [matches, needle] = [filterOf(query), needleOf(query)];
  const open = new Map<string | undefined, CallRow>();
  const overtaken = new Set<CallRow>();
  const waiting: CallRow[] = [];

  function take({ record, line }: FoundRecord): void {
    const { event, callId } = record;
    const attempt = event === 'success' || event === 'failure' ? open.get(callId) : undefined;
    if (attempt) {
      open.delete(callId);
      Object.assign(attempt, {
        outcome: event,
        ending: { event, reason: record.reason, durationMs: record.durationMs },
      });
      if (overtaken.delete(attempt)) waiting.push(attempt);
      return;
    }
    const outcome = event === 'attempt' ? 'unfinished' : OUTCOMES.find((each) => each === event);
    if (!outcome || !matches(record)) return;
    // An outcome whose attempt is in a file that was not read still tells when the call began.
    const time =
      Date.parse(record.at) - (event === 'success' || event === 'failure' ? (record.durationMs ?? 0) : 0);
    const row = {
      time,
      record,
      outcome,
      arguments: record.arguments === undefined ? undefined : argumentsIn(line),
    };
    if (event === 'attempt') open.set(callId, row);
    waiting.push(row);
  }

  function takeReady(): CallRow[] {
    const least = Math.max(waiting.length - MAX_WAITING, 0);
    const stop = waiting.findIndex((row, at) => at >= least && row.outcome === 'unfinished');
    const rows = waiting.splice(0, stop < 0 ? waiting.length : stop);
    for (const row of rows) if (row.outcome === 'unfinished') overtaken.add(row);
    return rows.filter((row) => row.outcome !== 'unfinished');
  }

  for (const [at, { path, first }] of files.entries()) {
    if (Date.parse(files[at + 1]?.first.at ?? '') < since - CLOCK_MARGIN) continue;
    if (Date.parse(first.at) > until + CLOCK_MARGIN && open.values().every(({ time }) => time > until)) break;
    for await (const found of recordsIn(path, needle, hooks)) {
      found.forEach(take);
      yield takeReady();
    }
  }
  yield [...overtaken, ...waiting];
}

function filterOf({ email, capability, ...query }: CallQuery): (record: AuditRecord) => boolean {
  const exact = (['sub', 'client', 'tokenId', 'upstream'] as const).filter(
    (field) => query[field] !== undefined,
  );
  const [address, parts] = [email && foldCase(email), capability?.split('*')];
  return (record) =>
    exact.every((field) => record[field] === query[field]) &&
    (!address || foldCase(record.email ?? '') === address) &&
    (!parts || fits(record.capability ?? '', parts) || (!!record.calledAs && fits(record.calledAs, parts)));
}

/** Whether a name fits a pattern, given as the parts between its stars. */
function fits(name: string, [first = '', ...rest]: readonly string[]): boolean {
  const last = rest.pop();
  if (last === undefined || !name.startsWith(first)) return name === first && last === undefined;
  const end = rest.reduce(
    (from, part) => (name.includes(part, from) ? name.indexOf(part, from) + part.length : Infinity),
    first.length,
  );
  return end <= name.length - last.length && name.endsWith(last);
}

/** Text that each wanted line holds. Only plain ASCII is sure to be written as it is. */
function needleOf({ tokenId, email, sub, capability, client, upstream }: CallQuery): string | undefined {
  const values = [tokenId, email, sub, capability?.includes('*') ? undefined : capability, client, upstream];
  const plain = values.find((value) => value && /^[ !#-[\]-~]+$/.test(value));
  return plain && `"${plain}"`;
}

/** The arguments are a record's last member before its MAC. */
const argumentsIn = (line: string) =>
  line.slice(line.indexOf(ARGUMENTS) + ARGUMENTS.length, line.lastIndexOf(',"mac":'));
