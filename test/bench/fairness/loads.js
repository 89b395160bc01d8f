/** The heaviest messages that the default limits allow, and how many of each are kept in flight. */
const MB = 1e6;
const times = (length, make) => Array.from({ length }, (_, at) => make(at)).join();
const keys = (count, prefix = 'k') =>
  times(count, (at) => `"${prefix}${((at * 7919) % count).toString(36)}":0`);
const message = (method, params) => `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`;
const call = (name, args = '') => message('tools/call', `{"name":"${name}","arguments":{${args}}}`);
const text = (piece, size) => `{"content":[{"type":"text","text":"${piece.repeat(size / piece.length)}"}]}`;

export const CREDENTIAL = 'credential-of-the-benchmark';

/** What the heavy callers' upstream answers, by the tool or method that is asked for. */
export const RESULTS = {
  export_keys: () => `{"content":[],"structuredContent":{${keys(1_500_000, 'column_')}}}`,
  export_text: () => text('\\"€\\u003c\\n text ', 24 * MB),
  export_credentials: () => text(`${CREDENTIAL} `, 26 * MB),
  'resources/list': () =>
    `{"resources":[${times(100_000, (at) => `{"uri":"${at % 2 ? 'case' : 'hidden'}://${at}","name":"${at}"}`)}]}`,
};

const slowly = () => call('read_slowly', `"v":"€${'x'.repeat(4 * MB)}"`);

export const LOADS = {
  alone: { inFlight: 0, body: () => '' },
  'arguments with 249,000 keys': {
    inFlight: 10,
    body: () => call('read_any', `${keys(249_000)},"n":12345678901234567890`),
  },
  'the same under a condition': {
    inFlight: 10,
    body: () => call('read_team', `${keys(249_000)},"team":"a"`),
  },
  'the same with CJK keys': {
    inFlight: 10,
    body: () => call('read_team', `${keys(249_000, '案')},"team":"a"`),
  },
  'the same, not permitted': { inFlight: 10, body: () => call('delete_case', keys(249_000)) },
  'an argument of 4 MB of escapes': {
    inFlight: 10,
    body: () => call('read_any', `"v":"€${'\\"'.repeat(2 * MB)}"`),
  },
  'a thousand requests of 16 KB': { inFlight: 1000, body: () => call('read_any', keys(1800)) },
  'a result with 1.5 million keys': { inFlight: 4, body: () => call('export_keys') },
  'a result of 26 MB of escapes': { inFlight: 4, body: () => call('export_text') },
  'the same as an event': { inFlight: 4, body: () => call('export_text', '"streamed":true') },
  'a result of a million credentials': { inFlight: 4, body: () => call('export_credentials') },
  'a list of 100,000 resources': { inFlight: 4, body: () => message('resources/list', '{}') },
  'a listen for 1,000 long URIs': {
    inFlight: 10,
    body: () =>
      message(
        'subscriptions/listen',
        `{"notifications":{"resourceSubscriptions":[${times(1000, (at) => `"case://${'%41é;'.repeat(600)}${at}"`)}]}}`,
      ),
  },
  '3 callers, 20 calls of 4 MB to a slow tool': { callers: 3, inFlight: 20, body: slowly },
  '40 callers, the same': { callers: 40, inFlight: 20, body: slowly },
  '20 callers with 249,000 keys': { callers: 20, inFlight: 4, body: () => call('read_any', keys(249_000)) },
  '20 callers, events of 26 MB': {
    callers: 20,
    inFlight: 2,
    body: () => call('export_text', '"streamed":true'),
  },
};
