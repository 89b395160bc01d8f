import type { Log } from '../../core/log.ts';
import { describeError } from '../../core/log.ts';
import { compileExtraGuard } from '../../policy/compile/compile.ts';
import type { Guard } from '../../policy/compile/guard.ts';
import { DEFAULT_APPROVERS } from '../../policy/evaluate/evaluate.ts';
import { controlOptions } from '../../policy/options.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Store } from '../../store/store.ts';
import { put, read } from '../../supervision/records.ts';

/** The last known controls of one wrap at one gateway. They are stored, so that a restart out of reach lifts none. */
export class KnownControls {
  current: readonly unknown[] = [];
  readonly #key: string;
  readonly #store: Store;
  readonly #log: Log;

  constructor(id: string, { store, log }: { store: Store; log: Log }) {
    this.#key = `remote-controls/${id}`;
    this.#store = store;
    this.#log = log;
  }

  async load(): Promise<void> {
    this.current = (await read<unknown[]>(this.#store, this.#key))?.value ?? [];
  }

  /** Says whether they have changed. */
  set(controls: readonly unknown[]): boolean {
    if (JSON.stringify(controls) === JSON.stringify(this.current)) return false;
    this.current = controls;
    this.#store.transact([put(this.#key, controls)]).catch((error: unknown) => {
      this.#log.error({ error: describeError(error) }, 'the controls hold, but could not be stored');
    });
    return true;
  }

  /** Controls are guards, so whatever the gateway sends can only narrow. */
  guardsUnder(policy: Policy): Guard[] {
    return this.current.map((written) => {
      const { data } = controlOptions.safeParse(written);
      if (!data)
        this.#log.error({}, 'a control cannot be read, so it pauses this session; upgrade gatehouse');
      const control = data ?? controlOptions.parse({ name: 'unreadable', paused: true });
      // A control would take the tool's approvers, and here the user's own file names those.
      const options = { ...control, approvers: control.approvers ?? [...DEFAULT_APPROVERS] };
      return compileExtraGuard(policy, options, ['controls', options.name ?? '']).guard;
    });
  }
}
