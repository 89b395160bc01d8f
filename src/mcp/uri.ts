export const MAX_URI_LENGTH = 8192;
const MAX_DECODINGS = 3;

/** Control characters, and more marks in a row than any script uses (UAX 15), which are slow to normalise. */
const UNREADABLE = /\p{Cc}|\p{M}{31}/u;
const OUTER_SPACE = /^\s|\s(?:$|[?#])/;
/** An encoded slash or a backslash: a separator to a server that decodes first, but not to one that splits first. */
const INNER_SLASH = /%(?:25)*(?:2f|5c)|\\/gi;
const DOT_SEGMENT = /(?:^|[/\\:])\.\.? *(?:$|[/\\?#;&])|=\.\.(?:$|[/\\&])/;

/**
 * Every path that some server could take a URI for: normalised, decoded, and without query, fragment,
 * path parameters or extra slashes. `undefined` means that the URI has no safe reading.
 */
export function looseForms(uri: string): string[] | undefined {
  if (uri.length > MAX_URI_LENGTH || !uri.isWellFormed()) return undefined;
  const decoded = decode(uri);
  if (!decoded || UNREADABLE.test(decoded)) return undefined;
  const whole = decoded.normalize('NFKC');
  if (OUTER_SPACE.test(whole) || DOT_SEGMENT.test(whole)) return undefined;

  const spellings = new Set([uri, normalise(uri)].flatMap((each) => [each, withInnerSlashesKept(each)]));
  const forms = new Set<string>();
  for (const path of new Set(spellings.values().map((spelling) => decode(withoutQuery(spelling))))) {
    if (path === undefined) return undefined;
    const plain = withoutQuery(path === decoded ? whole : path.normalize('NFKC'));
    for (const form of new Set([path, plain, plain.replaceAll(/;[^/]*/g, '')]))
      forms.add(form.replaceAll(/[/\\]{2,}|\\/g, '/').replace(/\/$/, ''));
  }
  return [...forms];
}

/** A URI as a server that splits before it decodes reads it, with a look-alike for each slash inside a segment. */
export const withInnerSlashesKept = (uri: string) => uri.replaceAll(INNER_SLASH, '\u2215');

/** Undoes percent-encoding, repeated encoding too. `undefined` if that does not give text. */
export function decode(encoded: string): string | undefined {
  let text = encoded;
  try {
    for (let round = 0; round <= MAX_DECODINGS; round++) {
      if (!text.includes('%')) return text;
      const decoded = text.replaceAll(/(?:%[\da-f]{2})+/gi, decodeURIComponent);
      if (decoded === text) return text;
      text = decoded;
    }
  } catch {
    return undefined;
  }
  return undefined;
}

export function withoutQuery(uri: string): string {
  const end = uri.search(/[?#]/);
  return end === -1 ? uri : uri.slice(0, end);
}

/** A URI as a WHATWG parser leaves it, less any user and password. */
export function normalise(uri: string): string {
  const url = URL.parse(uri);
  if (!url) return uri;
  if (url.username || url.password) url.username = url.password = '';
  return url.href;
}

/** What parts two URIs. Any other comma may belong to one, as in `{?a,b}`. */
export const URI_SEPARATOR = /\s*,\s*(?=[a-z][\w+.-]*:|\*)/i;
