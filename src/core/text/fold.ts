const BEYOND_ASCII = /[^ -~]/;
const ALPHANUMERIC = /^[a-zA-Z\d]*$/;
const MAX_FIELD_LENGTH = 256;
const MARKS = /\p{M}/gu;

/** The same text for all spellings that some case-blind comparison takes as one, such as `ſ`, `S` and `s`. */
export function foldCase(text: string): string {
  if (!BEYOND_ASCII.test(text)) return text.toLowerCase();
  // Marks go first as well, since normalising a long run of them takes quadratic time.
  return text
    .replaceAll(MARKS, '')
    .normalize('NFKD')
    .replaceAll(MARKS, '')
    .toLowerCase()
    .toUpperCase()
    .toLowerCase();
}

/**
 * The same text for all JSON keys that some server binds to one field. Go ignores case, and Python's
 * models also take `request_state` for `requestState`.
 */
export function foldKey(key: string): string {
  if (key.length <= MAX_FIELD_LENGTH && ALPHANUMERIC.test(key)) return key.toLowerCase();
  const bare = key.replaceAll(/[-_\p{M}]/gu, '');
  // No field has so long a name, and folding can make a text eighteen times longer.
  return bare.length > MAX_FIELD_LENGTH ? bare : foldCase(bare).replaceAll(/[-_]/g, '');
}
