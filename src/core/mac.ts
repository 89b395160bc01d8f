import { createHmac } from 'node:crypto';
import type { KeyObject } from 'node:crypto';

/** HMAC-SHA-256 under one key, in base64url. */
export type Mac = (text: string) => string;

export function macWith(key: KeyObject): Mac {
  return (text) => createHmac('sha256', key).update(text).digest('base64url');
}
