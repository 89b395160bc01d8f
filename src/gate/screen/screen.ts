import type { Steps } from '../../core/async/slices.ts';
import { capabilityLabel } from '../../core/capability.ts';
import type { Capability } from '../../core/capability.ts';
import { describeError } from '../../core/log.ts';
import { Refusal } from '../../core/refusal.ts';
import { LISTS } from '../../mcp/vocabulary.ts';
import { scanMessage, scanRulesOf, withheld } from '../../policy/evaluate/scan.ts';
import { redact } from '../../scan/redact.ts';
import { spend } from '../charge/charge.ts';
import type { Filtered } from '../filter/filter.ts';
import type { RequestContext } from '../request/context.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';
import type { CallAnswer, GateServices } from '../services.ts';
import type { OutputSchemas } from './output-schemas.ts';

/** For each method in which a server describes itself, the member that shows an answer to be of that kind. */
const DESCRIPTIONS = new Map<string | undefined, string>([
  ...LISTS.map(({ method, member }) => [method, member] as const),
  ['initialize', 'capabilities'],
  ['server/discover', 'capabilities'],
]);
type AnswerParts = Pick<CallAnswer, 'result' | 'error'>;

const UNKNOWN_CALL: Capability = { kind: 'tool', name: '(unknown)' };

const BREAKS_SCHEMA = withheld("holds something to redact where the tool's output schema allows no marker");
const MARKS_NOT_STORED = withheld('sets a mark that the gateway could not store');
const HOOK_REFUSED = withheld("did not pass the gateway's check", { by: 'onResult' });

/** Masks and scans the messages of one body or event, and decides whether they may leave. */
export class Screen {
  #refusal: Refusal | undefined;
  #marks: readonly string[] | undefined;
  /** The answers that `onResult` has yet to see. */
  #unchecked: { readonly bytes: Buffer; readonly capability: Capability | undefined }[] | undefined;
  readonly #request: InFlightRequest;
  /** What was called, if the stream is known to belong to one call or task. */
  readonly #capability: Capability | undefined;
  readonly #schemas: OutputSchemas;
  readonly #services: GateServices;

  constructor(
    request: InFlightRequest,
    capability: Capability | undefined,
    { schemas, services }: { readonly schemas: OutputSchemas; readonly services: GateServices },
  ) {
    this.#request = request;
    this.#capability = capability;
    this.#schemas = schemas;
    this.#services = services;
  }

  /** The message with markers in it. It must not leave before `settle` has agreed. */
  *check(bytes: Buffer, answer: Filtered['answer'], isOwnAnswer: boolean): Steps<Buffer> {
    const { context } = this.#request;
    const { masker, onResult } = this.#services;
    const { scans } = context.access;
    if (scans.length === 0 && !masker.finder && !onResult) return bytes;

    const describes = isOwnAnswer && isDescription(context, answer);
    if (describes && scans.length > 0 && context.message?.method === 'tools/list')
      this.#schemas.listed(context, bytes);
    const capability = answer && !isOwnAnswer ? undefined : this.#capability;
    const rules = describes ? [] : scanRulesOf(context.access, 'results', capability);
    const verdict = yield* scanMessage(bytes, rules, masker.finder);
    let shown = bytes;
    if (verdict) {
      const { findings, refusal, hidden, marks } = verdict;
      this.#request.found(findings, capability);
      const isChecked =
        capability?.kind === 'tool' && hidden.length > 0 && rules.some(({ observes }) => !observes);
      const fits =
        !isChecked || (yield* this.#schemas.allow(context, capability.name, bytes, hidden, masker.markerOf));
      this.#refusal ??= refusal ?? (fits ? undefined : BREAKS_SCHEMA);
      if (marks.length > 0) this.#marks = [...new Set([...(this.#marks ?? []), ...marks])];
      shown = yield* redact(bytes, hidden, masker.markerOf);
    }
    const isPlainAnswer = isOwnAnswer && !capability && context.message !== undefined;
    if (onResult && (answer ? !isPlainAnswer : context.intent.method.listens))
      (this.#unchecked ??= []).push({ bytes: shown, capability });
    return shown;
  }

  /** Asks `onResult` and stores the marks. It gives a promise only if there is something to wait for. */
  settle(): Refusal | undefined | Promise<Refusal | undefined> {
    return this.#refusal ?? ((this.#marks ?? this.#unchecked) && this.#wait());
  }

  async #wait(): Promise<Refusal | undefined> {
    const { onResult, supervision, log } = this.#services;
    const { access, route } = this.#request.context;
    try {
      for (const { bytes, capability } of this.#unchecked ?? []) {
        const message = JSON.parse(bytes.toString()) as AnswerParts & { params?: AnswerParts | null };
        // A notification about a task carries its result in `params`.
        const { result, error } = 'method' in message ? { ...message.params } : message;
        if (!result && !error) continue;
        const { principal } = access;
        await onResult?.({
          principal,
          upstream: route.name,
          capability: capability && capabilityLabel(capability),
          result,
          error,
        });
      }
    } catch (error) {
      log.warn({ error: describeError(error) }, 'onResult rejected');
      return HOOK_REFUSED;
    }
    const marks = this.#marks;
    const stored =
      marks && (await spend(this.#request, this.#capability ?? UNKNOWN_CALL, { marks }, supervision));
    return stored instanceof Refusal ? MARKS_NOT_STORED : undefined;
  }
}

/** A client that reuses an id can get a call's result as the answer to a listing, so the shape must fit too. */
function isDescription({ message }: RequestContext, answer: Filtered['answer']): boolean {
  const member = DESCRIPTIONS.get(message?.method);
  // A list from the cache comes without its parsed result.
  return member !== undefined && !answer?.failure && (!answer?.result || member in answer.result);
}
