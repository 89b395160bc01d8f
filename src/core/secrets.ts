/** A shorter value would be found in ordinary text, so it is not masked. */
export const MIN_MASKED_LENGTH = 16;

const SECRET_NAME = /(token|key|secret|password|pat|authorization|cookie)$/i;
/** Without a bound on the scheme, a search of a long token takes quadratic time. */
const URL_IN_TEXT = /[a-z][\w+.-]{0,31}:\/\/\S+/i;

/** A credential among an upstream's settings, with the other spellings in which a server could repeat it. */
export interface NamedSecret {
  readonly name: string;
  readonly spellings: readonly string[];
}

/**
 * The credentials in one header or environment variable: its value, if its name says that it is one or is in
 * `mask`, and the password and such query values of any URL in it.
 */
export function secretsIn(name: string, value: string, mask: readonly string[] = []): NamedSecret[] {
  const isSecret = (each: string) =>
    SECRET_NAME.test(each) || mask.some((named) => named.toLowerCase() === each.toLowerCase());
  const found = isSecret(name) ? [{ name, spellings: spellingsOf(name, value) }] : [];
  const url = URL.parse(URL_IN_TEXT.exec(value)?.[0] ?? '');
  const pairs = (url?.search.slice(1).split('&') ?? []).map((pair) => pair.split(/=(.*)/s));
  for (const [key = '', written] of [['password', url?.password], ...pairs]) {
    if (!written || !isSecret(key)) continue;
    const decoded = [written, written.replaceAll('+', '%2B')].map(
      (each) => new URLSearchParams(`v=${each}`).get('v') ?? '',
    );
    found.push({
      name: key,
      spellings: [...new Set([...decoded.flatMap((each) => spellingsOf(key, each)), written])],
    });
  }
  return found;
}

/** The credential itself comes first. A scheme such as `Bearer` and the names of cookies are no part of it. */
function spellingsOf(name: string, value: string): string[] {
  const [, scheme = '', bare = value] = /^([A-Za-z]+) +(\S+)$/.exec(value) ?? [];
  const parts = [bare, value.length < MIN_MASKED_LENGTH || bare.length >= MIN_MASKED_LENGTH ? bare : value];
  if (/^basic$/i.test(scheme))
    parts.push(
      Buffer.from(bare, 'base64')
        .toString()
        .replace(/^[^:]*:/, ''),
    );
  if (/cookie$/i.test(name)) parts.push(...value.split(';').map((cookie) => cookie.replace(/^[^=]*=/, '')));
  return [...new Set(parts.flatMap((part) => [part, encodeURIComponent(part.toWellFormed())]))];
}
