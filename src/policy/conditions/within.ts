import { foldCase } from '../../core/text/fold.ts';
import { EvaluationError } from './evaluation.ts';

// Each test has three answers: inside, outside, or an error where two servers could read the text
// differently. That makes the negation of a test as hard to pass as the test.

const MAX_PATH = 4096;
const MAX_URL = 8192;
const MAX_ADDRESS = 254;

/** Invisible characters, backslashes, percent escapes, and what Windows code pages turn into slashes. */
const DISGUISE =
  /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\\/\u2044\u2215\u2216\u00a5\u20a9]|%(?:[\da-f]{2}|u[\da-f]{4})/iu;
/** Empty or only dots and spaces, also once a `;parameter`, `:stream`, query or fragment is cut off. */
const NO_NAME = /^[.\s]*(?:[;:]|$)|^[.\s]+[?#]/;
/** Wildcards, commands, and variables with an upper-case name, which an environment may well set to anything. */
const EXPANSION = /[*?{}`]|\$\(|\$[A-Z_][A-Z\d_]*\b|%\w+%/;
/** Any other `$name`, as in `Outer$Inner.class`. A server that expands variables would drop it. */
const VARIABLE = /\$(?:\w+|[@!])/g;
/** A character class or a Windows short name can stand for a name that is spelt otherwise. */
const ALIAS = /\[|~\d/;

const DOMAIN = /^(?:[a-z\d][a-z\d-]*\.)+[a-z][a-z\d-]*$/i;
const LOCAL_PART = /^\w[\w+'=-]*(?:\.[\w+'=-]+)*$/;
const URL_PARTS =
  /^https?:\/\/([\w-]+(?:\.[\w-]+)*|\[[\da-f:]+\])(?::[1-9]\d{0,4})?(\/[\w.~!$&'()*+,;=:@%/-]*)?([?#][!-[\]-~]*)?$/i;

function readPath(path: string): string[] {
  if (path.length > MAX_PATH) throw new EvaluationError(`the path is longer than ${MAX_PATH} characters`);
  if (!path.startsWith('/')) throw new EvaluationError('the path does not start with /');
  if (path !== path.trimEnd()) throw new EvaluationError('the path ends with a space');
  if (EXPANSION.test(path)) throw new EvaluationError('the path holds a wildcard or a variable');
  const segments = segmentsOf(path);
  segments.forEach(checkSegment);
  return segments;
}

export function readDirectory(directory: string): string[] {
  const segments = readPath(directory);
  if (segments.some(hasVariable)) throw new EvaluationError('the directory holds a variable');
  return segments;
}

export function pathWithin(path: string, directory: readonly string[]): boolean {
  const segments = readPath(path);
  // Without its variables, a name must not become `..`, nor an escape for a dot or a slash.
  for (const segment of segments.filter(hasVariable)) {
    const rest = segment.replaceAll(VARIABLE, '');
    if (rest.includes('%') || (rest && NO_NAME.test(foldCase(rest)))) throw mayExpand();
  }
  // Below the directory a variable only renames a file. Above it, the variable decides where the path leads.
  const first = segments.slice(0, directory.length).findIndex(hasVariable);
  const inside = startsWithSegments(segments, first === -1 ? directory : directory.slice(0, first), String);
  if (inside && first !== -1) throw mayExpand();
  return inside;
}

const hasVariable = (segment: string) => segment.search(VARIABLE) !== -1;
const mayExpand = () => new EvaluationError('the path leads elsewhere on a server that expands variables');

export function readDomains(domains: readonly string[]): Set<string> {
  if (domains.length === 0) throw new EvaluationError('the list of domains is empty');
  return new Set(domains.map(readDomain));
}

function readDomain(domain: string): string {
  if (domain.length > MAX_ADDRESS || !DOMAIN.test(domain)) {
    throw new EvaluationError('a domain is not a plain ASCII name such as example.com');
  }
  return domain.toLowerCase();
}

export function emailsWithin(addresses: readonly string[], domains: ReadonlySet<string>): boolean {
  if (addresses.length === 0) throw new EvaluationError('the list of addresses is empty');
  return addresses.map(domainOf).every((domain) => domains.has(domain));
}

function domainOf(address: string): string {
  const at = address.lastIndexOf('@');
  if (at < 0 || address.length > MAX_ADDRESS || !LOCAL_PART.test(address.slice(0, at))) {
    throw new EvaluationError('an address is not one plain name@domain');
  }
  return readDomain(address.slice(at + 1));
}

interface Location {
  readonly origin: string;
  readonly segments: readonly string[];
}

export function readBase(base: string): Location {
  if (/[?#]/.test(base)) throw new EvaluationError('the base URL has a query or a fragment');
  return readUrl(base);
}

export function urlWithin(url: string, base: Location): boolean {
  const { origin, segments } = readUrl(url);
  return origin === base.origin && startsWithSegments(segments, base.segments, decode);
}

function readUrl(text: string): Location {
  if (text.length > MAX_URL) throw new EvaluationError(`the URL is longer than ${MAX_URL} characters`);
  const [, host, path = '', rest = ''] = URL_PARTS.exec(text) ?? [];
  // Some parsers run the authority on to the first slash, and find a user name in `host#@other`.
  if (!host || (!path && rest.includes('@')) || !URL.canParse(text)) {
    throw new EvaluationError('the URL is not a plain http or https URL in ASCII, without a user name');
  }
  const { origin, hostname } = new URL(text);
  if (hostname !== host.toLowerCase() || hostname.startsWith('[::ffff:')) {
    throw new EvaluationError('the host of the URL is not in its usual form');
  }
  if (/%2e/i.test(path)) throw new EvaluationError('the path holds an encoded dot');
  const segments = segmentsOf(path);
  for (const segment of segments) checkSegment(decode(segment));
  return { origin, segments };
}

function decode(segment: string): string {
  try {
    return segment.includes('%') ? decodeURIComponent(segment) : segment;
  } catch {
    throw new EvaluationError('the path holds an escape that is not UTF-8');
  }
}

function segmentsOf(path: string): string[] {
  const segments = path.split('/').slice(1);
  if (segments.at(-1) === '') segments.pop();
  return segments;
}

function checkSegment(segment: string): void {
  // Case folding shows what a full-width dot or slash becomes on a server that normalises.
  const folded = foldCase(segment);
  if (DISGUISE.test(folded))
    throw new EvaluationError('the path holds a backslash, an escape or a hidden character');
  if (NO_NAME.test(folded)) throw new EvaluationError('the path holds an empty or dot segment');
}

function startsWithSegments(
  path: readonly string[],
  parent: readonly string[],
  nameOf: (segment: string) => string,
): boolean {
  let exact = true;
  for (const [index, wanted] of parent.entries()) {
    const segment = path[index];
    if (segment === undefined) return false;
    if (segment === wanted) continue;
    const name = nameOf(segment);
    if (!ALIAS.test(name) && loosely(name) !== loosely(nameOf(wanted))) return false;
    exact = false;
  }
  if (!exact) throw new EvaluationError('the path is inside on some servers and outside on others');
  return true;
}

/** A name as the most forgiving server reads it: any case, no parameter or stream, no trailing dots. */
function loosely(segment: string): string {
  const [name = ''] = foldCase(segment).split(/[;:?#]/, 1);
  let end = name.length;
  while (name[end - 1] === '.' || name[end - 1] === ' ') end--;
  return name.slice(0, end).trimStart();
}
