import { capabilityLabel } from '../../core/capability.ts';
import { actorOf } from '../../core/principal.ts';
import type { Actor } from '../../core/principal.ts';
import type { Step } from '../../store/store.ts';
import type { Context } from '../context.ts';
import { fingerprint, isId, principalId } from '../keys.ts';
import type { SupervisedCall } from '../supervision.ts';
import { page, read, readAll } from '../records.ts';
import type { Page, PageQuery } from '../records.ts';
import { shownAs } from '../activity/timeline.ts';

const PREFIX = 'mark/';

export interface Mark {
  readonly id: string;
  readonly name: string;
  readonly principal: Actor;
  /** `upstream` and `capability` name the latest call that set the mark. */
  readonly upstream: string;
  readonly capability: string;
  readonly setAt: number;
  readonly expiresAt: number;
}

export class Marks {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  of(principal: Actor): Promise<Mark[]> {
    return readAll(this.#context.store, `${PREFIX}${principalId(principal)}.`);
  }

  toSet(call: SupervisedCall, names: readonly string[], wasHeld: boolean): (Step & { op: 'put' })[] {
    const { principal, upstream, capability } = call;
    return names.map((name) => {
      const setAt = this.#context.clock();
      const mark: Mark = {
        id: `${principalId(principal)}.${fingerprint(name)}`,
        name,
        principal: actorOf(principal),
        upstream,
        capability: shownAs(capabilityLabel(capability), wasHeld),
        setAt,
        // If the system clock has stepped ahead and `clock` follows it later, the mark must still last its time.
        expiresAt: Math.max(setAt, this.#context.systemClock?.() ?? 0) + this.#context.options.markTtl,
      };
      return {
        op: 'put',
        key: PREFIX + mark.id,
        value: JSON.stringify(mark),
        expiresAt: mark.expiresAt,
        keepLonger: true,
      };
    });
  }

  list(query: PageQuery): Promise<Page<Mark>> {
    return page(this.#context.store, { prefix: PREFIX }, query, ({ value }) => JSON.parse(value) as Mark);
  }

  async find(id: string): Promise<Mark | undefined> {
    return isId(id) ? (await read<Mark>(this.#context.store, PREFIX + id))?.value : undefined;
  }

  async clear({ id }: Mark): Promise<void> {
    await this.#context.store.transact([{ op: 'delete', key: PREFIX + id }]);
    this.#context.journal.setRedo(PREFIX + id, undefined);
  }
}
