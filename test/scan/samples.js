import { createHash, generateKeyPairSync } from 'node:crypto';

const ALPHANUMERIC = 'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789';

/** Tokens are put together as the tests run, so that no scanner takes this repository for a leak. */
export function filler(length, alphabet = ALPHANUMERIC) {
  const bytes = createHash('shake256', { outputLength: length }).update(`${length}`).digest();
  return Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join('');
}

const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

export const TOKEN = `ghp_${filler(36)}`;
export const PRIVATE_KEY = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  .privateKey.export({ type: 'pkcs8', format: 'pem' })
  .trim();
export const SECRET_SAMPLES = [
  TOKEN,
  PRIVATE_KEY,
  `AKIA${filler(16, 'ABCDEFGH234567')}`,
  `AIza${filler(35)}`,
  `glpat-${filler(20)}`,
  `sk_live_${filler(24)}`,
  `sk-ant-api03-${filler(93)}AA`,
  `xoxb-${filler(12, '123456789')}-${filler(13, '123456789')}-${filler(24)}`,
  `hooks.slack.com/services/${filler(9)}/${filler(11)}/${filler(24)}`,
  `${part({ alg: 'HS256' })}.${part({ sub: 'somebody at all' })}.${filler(43)}`,
];

/** The networks' own test numbers. */
export const CARD = '4242424242424242';
export const CARD_SAMPLES = [CARD, '5555 5555 5555 4444', '3782-822463-10005', '30569309025904'];
