import { LRUCache } from 'lru-cache';
import type { Capability } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { patternOfTemplate, UriPattern } from '../../mcp/uri-pattern.ts';
import { looseForms, MAX_URI_LENGTH } from '../../mcp/uri.ts';
import type { Listing } from '../listing.ts';

/** The templates whose instances are in doubt. */
export interface DriftedTemplates {
  readonly changed: readonly string[];
  readonly added: readonly string[];
  /** There are more new ones than are kept. */
  readonly more: boolean;
}

/** Plain ASCII only: an escape or a letter could read otherwise once more follows it. */
const LITERAL_START = /^[!-$&-z]{0,256}/;

/**
 * How each loose form of a template's instances starts. A template in doubt is never compiled: the server
 * chooses what matching it would cost, and may expand it more freely than a pattern would.
 */
function startsOf(template: string): string[] {
  const start = LITERAL_START.exec(template)?.[0].replace(/\.+$/, '') ?? '';
  return [start, ...(looseForms(start) ?? [''])].map(foldCase);
}

/** Says which URIs a template that has drifted could be serving. */
export class TemplateInstances {
  readonly #pinned: { readonly template: Capability; readonly pattern: UriPattern }[] = [];
  readonly #noted = new Set<string>();
  readonly #listed = new LRUCache<string, true>({
    maxSize: 4_000_000,
    sizeCalculation: (_, uri) => uri.length + 100,
  });
  #changed: string[] = [];
  #added: string[] = [];
  #more = false;

  constructor(pinned: Listing['definitions']) {
    for (const { capability } of pinned) {
      if (capability.template)
        this.#pinned.push({
          template: capability,
          pattern: new UriPattern(patternOfTemplate(capability.name)),
        });
      else if (capability.kind === 'resource') this.#noted.add(capability.name);
    }
  }

  doubt({ changed, added, more }: DriftedTemplates): void {
    this.#changed = changed.flatMap(startsOf);
    this.#added = added.flatMap(startsOf);
    this.#more = more;
  }

  /** The server has listed this URI as a plain resource. */
  listed(uri: string): void {
    if (uri.length <= MAX_URI_LENGTH) this.#listed.set(uri, true);
  }

  /** Whether the server has listed this URI, or it fits a pinned template that `wasSeen`. */
  isAccountedFor(uri: string, wasSeen: (template: Capability) => boolean): boolean {
    return (
      this.#listed.has(uri) ||
      this.#pinned.some(({ template, pattern }) => wasSeen(template) && pattern.matches(uri))
    );
  }

  allows(uri: string): boolean {
    if (this.#changed.length + this.#added.length === 0 && !this.#more) return true;
    const forms = [uri, ...(looseForms(uri) ?? [])].map(foldCase);
    // What refuses takes every spelling that a server might; what excuses takes only the exact one.
    const couldServe = (start: string) => forms.some((form) => form.startsWith(start));
    if (this.#changed.some(couldServe)) return false;
    if (this.#noted.has(uri) || this.#listed.has(uri)) return true;
    return (
      this.#pinned.some(({ pattern }) => pattern.matches(uri)) ||
      !(this.#more || this.#added.some(couldServe))
    );
  }
}
