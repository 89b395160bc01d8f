/** What the upstream offers and answers. */
export const KB = 1024;
export const MB = 1024 * KB;

export const LEGACY = '2025-11-25';
export const MODERN = '2026-07-28';

/** Ends every result, so that an answer that holds it is whole. */
export const RECEIPT = 'Zone 7: done';

const words = 'invoice refund login timeout export mobile search upload billing report crash'.split(' ');

export const sentence = (seed, length) =>
  Array.from({ length }, (_, index) => words[(seed + index * (1 + (seed % 5))) % words.length]).join(' ');

/** Records with nesting, numbers and escapes, whose JSON comes to about `bytes`. */
export function records(bytes) {
  const rows = [];
  for (let size = 0; size < bytes; size += JSON.stringify(rows.at(-1)).length + 1) {
    const key = rows.length;
    rows.push({
      key,
      title: sentence(key, 4),
      body: `${sentence(key + 1, 12)}\n"${sentence(key + 2, 6)}"`,
      score: (key % 997) / 8,
      owner: { team: sentence(key, 1), active: key % 3 > 0 },
    });
  }
  return rows;
}

const tool = (name, seed) => ({
  name,
  description: sentence(seed, 30),
  inputSchema: {
    type: 'object',
    properties: {
      ref: { type: 'string', description: sentence(seed + 1, 8) },
      limit: { type: 'integer', minimum: 1, maximum: 100 },
    },
    required: ['ref'],
  },
});

/** 500 tools. The benchmark's principals may use the `read_` ones, which is every other one. */
export const tools = Array.from({ length: 500 }, (_, index) =>
  tool(`${index % 2 ? 'read' : 'write'}_${index}`, index),
);

const text = (value) => ({ type: 'text', text: value });

export const smallResult = { content: [text(`${sentence(3, 12)}. ${RECEIPT}`)] };

/** Half structured, half text, as tools with an output schema answer. */
export function largeResult(bytes) {
  const rows = records(bytes * 0.47);
  return { structuredContent: { rows }, content: [text(JSON.stringify(rows)), text(RECEIPT)] };
}

/** What each of an endpoint's 30 members offers, and all of that under the endpoint's names. */
export const MEMBERS = Array.from({ length: 30 }, (_, index) => `m${index}`);
export const memberTools = tools.slice(0, 50);
export const mergedTools = MEMBERS.flatMap((member) =>
  memberTools.map((each) => ({ ...each, name: `${member}_${each.name}` })),
);
