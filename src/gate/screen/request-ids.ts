import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Refusal } from '../../core/refusal.ts';
import type { ScanRule } from '../../policy/compile/scan-rule.ts';
import { expectsAnswer } from '../request/context.ts';
import type { RequestContext } from '../request/context.ts';

const IN_USE = new Refusal(
  'invalid_request',
  'an earlier request of this session has this id and has not been answered, so use another.',
);

const dependsOnTool = (rule: ScanRule) => rule.in === 'results' && rule.tools !== undefined && !rule.observes;

function keyOf({ access, incoming, message, route, session }: RequestContext): string | undefined {
  if (!session || incoming.fanOut || !expectsAnswer(message) || !access.scans.some(dependsOnTool))
    return undefined;
  return hash('sha256', JSON.stringify([route.name, session.id, `${message?.id}`]), 'base64');
}

/**
 * A server sends a result to the stream that used its id last, where it would be scanned as another tool's. So under
 * a scan that names tools, an id stays taken until it is answered, even if its client has hung up.
 */
export class UnansweredIds {
  readonly #keys = new LRUCache<string, true>({ maxSize: 100_000, sizeCalculation: () => 1 });

  take(context: RequestContext): Refusal | undefined {
    const key = keyOf(context);
    if (key === undefined) return undefined;
    if (this.#keys.get(key)) return IN_USE;
    this.#keys.set(key, true);
    return undefined;
  }

  release(context: RequestContext): void {
    const key = keyOf(context);
    if (key !== undefined) this.#keys.delete(key);
  }
}
