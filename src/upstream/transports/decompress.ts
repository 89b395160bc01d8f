import type { Transform } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip, createZstdDecompress } from 'node:zlib';
import type { Zlib } from 'node:zlib';

/** RFC 9659 section 3: in HTTP, a frame may need a window of at most 8 MiB. */
const ZSTD = { params: { [constants.ZSTD_d_windowLogMax]: 23 } };

/** The content codings that the official clients' `fetch` reads (RFC 9110 section 8.4.1). */
const DECODERS = new Map<string, () => Transform & Zlib>([
  ['gzip', createUnzip],
  ['x-gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
  ['zstd', () => createZstdDecompress(ZSTD)],
]);

/** The gateway asks for no compression, but some servers and their proxies compress all the same. */
export const decoderFor = (coding: string) => DECODERS.get(coding)?.();
