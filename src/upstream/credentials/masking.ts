import { secretsIn } from '../../core/secrets.ts';
import type { Masker } from '../../scan/masker.ts';
import { IDENTITY_HEADER } from '../conventions.ts';
import type { HeaderList } from './credentials.ts';

/** Tells the masker of the credentials in each list of headers that is made or used for one upstream. */
export function headerMasking(
  masker: Masker,
  carriers: readonly string[],
): (headers: HeaderList) => HeaderList {
  // With the identity header, a caller could go around the gateway to a server that trusts it.
  const names = [...carriers, IDENTITY_HEADER];
  const known = new WeakMap<HeaderList, string[]>();
  const holdTokens = (headers: HeaderList) => {
    const tokens = headers
      .flatMap((name, at) => (at % 2 === 0 ? secretsIn(name, headers[at + 1] ?? '', names) : []))
      .flatMap(({ spellings }) => spellings);
    for (const token of tokens) masker.holdToken(token, headers);
    return tokens;
  };
  return (headers) => {
    if (headers.length > 0)
      for (const token of known.getOrInsertComputed(headers, holdTokens)) masker.addToken(token);
    return headers;
  };
}
