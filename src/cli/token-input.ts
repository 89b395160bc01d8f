import { createReadStream } from 'node:fs';
import { whyUnreadable } from '../yaml/file.ts';

/** More than the public port takes in all of a request's headers. */
const MAX_BYTES = 128 * 1024;
const LABEL = /^["'`]?(?:authorization["']?\s*:\s*)?["'`]?\s*(?:bearer\s+)?["'`]?/i;
const CLOSING_QUOTE = /["'`]{1,2}[,;]?$/;

/**
 * The bare token in a file, or on stdin for `-`. It may be quoted, or stand in a whole `Authorization` line.
 * Errors never repeat the path or the content, since either may be a token.
 */
export async function readToken(file: string): Promise<string> {
  const token = (await readPasted(file)).trim().replace(LABEL, '').replace(CLOSING_QUOTE, '').trim();
  if (token === '') throw unusable('it is empty');
  if (token.startsWith('{')) throw unusable('it is JSON; give only the value of access_token');
  if (/\s/.test(token)) throw unusable('it has spaces or line breaks inside; give one token on one line');
  if (/[^!-~]/.test(token)) throw unusable('it has characters other than printable ASCII');
  return token;
}

async function readPasted(file: string): Promise<string> {
  const source: AsyncIterable<Buffer> = file === '-' ? process.stdin : createReadStream(file);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of source) {
      if ((size += chunk.length) > MAX_BYTES) throw new Error(`it is over ${MAX_BYTES / 1024} KiB`);
      chunks.push(chunk);
    }
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (!syscall) throw unusable(whyUnreadable(error));
    const why = code === 'ENOENT' ? whyUnreadable(error) : `the file cannot be read (${code})`;
    throw unusable(`${why}; give a file that holds the token, or - for stdin`);
  }
}

const unusable = (why: string) => new Error(`Cannot use --token: ${why}.`);
