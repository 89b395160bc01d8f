import type { CallRow } from '../../audit/search/calls.ts';
import { escapeInvisible } from '../../yaml/invisible.ts';

interface RowFormat {
  readonly header: string;
  readonly line: (row: CallRow) => string;
}

const CSV_COLUMNS = [
  'at',
  'outcome',
  'reason',
  'by',
  'email',
  'sub',
  'issuer',
  'client',
  'clientName',
  'roles',
  'tokenId',
  'upstream',
  'capability',
  'resource',
  'arguments',
  'approvedBy',
  'deniedBy',
  'durationMs',
  'count',
  'run',
  'callId',
] as const;
const TABLE_COLUMNS = { TIME: 24, CALLER: 28, CLIENT: 16, UPSTREAM: 12, CAPABILITY: 28, OUTCOME: 0 };
const WIDTHS = Object.values(TABLE_COLUMNS);

function fieldsOf({ time, record, outcome, ending }: CallRow) {
  const { v: _v, mac: _mac, event: _event, arguments: _arguments, ...fields } = { ...record, ...ending };
  return { ...fields, at: new Date(time).toISOString(), outcome };
}

const asText = (text: string) => escapeInvisible(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t');
const padded = (cells: readonly string[]) =>
  `${cells.map((cell, at) => cell.padEnd(WIDTHS[at] ?? 0)).join('  ')}\n`;

/**
 * A spreadsheet runs a cell that begins as a formula does, so such a cell gets a quote before it. In many locales it
 * splits lines at semicolons, and a cell can then begin after any of them.
 */
function csvCell(value: string | number | undefined = ''): string {
  const text = asText(String(value)).replaceAll(/(?<=^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

export const FORMATS = {
  table: {
    header: padded(Object.keys(TABLE_COLUMNS)),
    line(row) {
      const { at, email, sub, client, upstream, capability, method, outcome, reason, by, count } =
        fieldsOf(row);
      const ending = [outcome, reason && `(${reason})`, by && `by ${by}`, count && `×${count}`]
        .filter(Boolean)
        .join(' ');
      return padded(
        [at, email ?? sub, client, upstream, capability ?? method, ending].map((cell = '-') => asText(cell)),
      );
    },
  },
  jsonl: {
    header: '',
    line: (row) =>
      `${escapeInvisible(JSON.stringify(fieldsOf(row)).slice(0, -1) + (row.arguments ? `,"arguments":${row.arguments}` : ''))}}\n`,
  },
  csv: {
    header: `${CSV_COLUMNS.join(',')}\r\n`,
    line(row) {
      const { roles, approvedBy, deniedBy, ...fields } = fieldsOf(row);
      const [approver, denier] = [approvedBy, deniedBy].map((person) => person?.email ?? person?.sub);
      const cells = {
        ...fields,
        roles: roles?.join(' '),
        approvedBy: approver,
        deniedBy: denier,
        arguments: row.arguments,
      };
      return `${CSV_COLUMNS.map((column) => csvCell(cells[column])).join(',')}\r\n`;
    },
  },
} satisfies Record<string, RowFormat>;
