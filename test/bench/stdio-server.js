/** The stdio counterpart of upstream.js. It keeps its count of calls in a file of its own, in the folder that it is given. */
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LEGACY, smallResult } from './catalogue.js';

const greeting = {
  protocolVersion: LEGACY,
  capabilities: { tools: {} },
  serverInfo: { name: 'bench', version: '1' },
};
const endings = new Map([
  ['initialize', `"result":${JSON.stringify(greeting)}`],
  ['tools/call', `"result":${JSON.stringify(smallResult)}`],
]);
const NOT_FOUND = '"error":{"code":-32601,"message":"Method not found"}';
let [calls, noted, rest] = [0, 0, ''];

function answer(line) {
  const { id, method } = JSON.parse(line);
  if (method === 'tools/call') calls++;
  return id === undefined
    ? ''
    : `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${endings.get(method) ?? NOT_FOUND}}\n`;
}

process.stdin.setEncoding('utf8').on('data', (text) => {
  const lines = (rest + text).split('\n');
  rest = lines.pop();
  process.stdout.write(lines.map(answer).join(''));
});

const file = join(process.argv[2], `${process.pid}`);
setInterval(() => {
  if (noted === calls) return;
  writeFileSync(`${file}.new`, `${(noted = calls)}`);
  renameSync(`${file}.new`, `${file}.calls`);
}, 100).unref();
