import { LRUCache } from 'lru-cache';
import type { Capability, PinStatus } from '../../core/capability.ts';
import { foldCase } from '../../core/text/fold.ts';
import { patternOfTemplate, UriPattern } from '../../mcp/uri-pattern.ts';
import { looseForms, MAX_URI_LENGTH } from '../../mcp/uri.ts';
import { appViews } from '../../mcp/apps.ts';
import type { Listed } from '../listing.ts';
import type { DriftedNames } from './drift-records.ts';

/** A template's literal prefix ends at an escape or a non-ASCII letter, whose normal form can depend on what follows. */
const LITERAL_START = /^[!-$&-z]{0,256}/;

/**
 * The prefixes of a template's instances, in each loose form. A drifted template is never compiled: the server
 * chooses what matching it would cost, and may expand it more freely than a pattern would.
 */
function prefixesOf(template: string): string[] {
  const start = LITERAL_START.exec(template)?.[0].replace(/\.+$/, '') ?? '';
  return [start, ...(looseForms(start) ?? [''])].map(foldCase);
}

/** Says which URIs a template that has drifted could be serving. */
export class TemplateInstances {
  readonly #pinned = new Map<Capability, UriPattern>();
  readonly #inLock = new Set<string>();
  readonly #listed = new LRUCache<string, true>({
    maxSize: 4_000_000,
    sizeCalculation: (_, uri) => uri.length + 100,
  });
  readonly #views: ReadonlyMap<string, ReadonlySet<string>>;
  #changed: string[] = [];
  #added: string[] = [];
  #more = false;

  constructor(pinned: readonly Listed[]) {
    this.#views = appViews(pinned);
    for (const { capability } of pinned) {
      if (capability.template)
        this.#pinned.set(capability, new UriPattern(patternOfTemplate(capability.name)));
      else if (capability.kind === 'resource') this.#inLock.add(capability.name);
    }
  }

  setDrifted({ changed, added, more }: DriftedNames): void {
    this.#changed = changed.flatMap(prefixesOf);
    this.#added = added.flatMap(prefixesOf);
    this.#more = more;
  }

  /** Records that the server has listed a URI as a plain resource. */
  listed(uri: string): void {
    if (uri.length <= MAX_URI_LENGTH) this.#listed.set(uri, true);
  }

  /** The pinned tools that name this URI as their view. */
  toolsOf(uri: string): Capability[] {
    return Array.from(this.#views.get(uri) ?? [], (name) => ({ kind: 'tool', name }));
  }

  /** Whether the server has listed this URI, or it belongs to a pinned template or App that `wasSeen`. */
  isAccountedFor(uri: string, wasSeen: (pinned: Capability) => boolean): boolean {
    if (this.#listed.has(uri) || this.toolsOf(uri).some(wasSeen)) return true;
    return this.#pinned.entries().some(([template, pattern]) => wasSeen(template) && pattern.matches(uri));
  }

  statusOf(uri: string): PinStatus {
    if (this.#changed.length + this.#added.length === 0 && !this.#more) return 'pinned';
    const forms = [uri, ...(looseForms(uri) ?? [])].map(foldCase);
    // A drifted template matches every spelling that a server might accept; a pinned one matches only the exact URI.
    const couldServe = (start: string) => forms.some((form) => form.startsWith(start));
    if (this.#changed.some(couldServe)) return 'changed';
    if (this.#inLock.has(uri) || this.isAccountedFor(uri, () => true)) return 'pinned';
    return this.#more || this.#added.some(couldServe) ? 'unpinned' : 'pinned';
  }
}
