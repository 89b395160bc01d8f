import { foldKey } from '../../core/text/fold.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import type { Principal } from '../../core/principal.ts';
import { keysOf } from '../../core/json.ts';
import { spellingsOf } from './keys.ts';

export interface Facts {
  readonly args: JsonObject;
  readonly principal: Principal;
  readonly marks: ReadonlySet<string>;
}

/** Why a condition has no answer. It ends the whole evaluation, and its text never holds a caller's value. */
export class EvaluationError extends Error {
  /** The innermost part of the condition that was being evaluated. */
  place: string | undefined;
}

const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 16;
const FEW_KEYS = 16;

/** The state of one evaluation: its step budget, its variables, and what it has learnt about keys. */
export class Evaluation {
  readonly variables: Json[] = [];
  #steps = MAX_STEPS;
  /** The large maps for whose folded keys this evaluation has been charged. */
  #charged: Set<JsonObject> | undefined;
  #keysInHand: Set<string> | undefined;
  readonly facts: Facts;

  constructor(facts: Facts) {
    this.facts = facts;
  }

  spend(steps: number): void {
    this.#steps -= steps;
    if (this.#steps < 0) throw new EvaluationError('the arguments are too large to check');
  }

  /** Charges the step budget for one native pass over this many characters. */
  scan(characters: number): void {
    this.spend(1 + Math.floor(characters / CHARACTERS_PER_STEP));
  }

  /** Charges for folding a text. Unicode normalisation is slow, and quadratic in a run of combining marks. */
  chargeFolding(text: string): void {
    this.spend(8 + text.length * (isAscii(text) ? 1 : 16 + (text.length >> 6)));
  }

  fold(key: string): string {
    this.chargeFolding(key);
    return foldKey(key);
  }

  keys(map: JsonObject): string[] {
    const keys = keysOf(map);
    this.spend(keys.length > FEW_KEYS ? keys.length * FEW_KEYS : keys.length);
    return keys;
  }

  /** The keys as values for a macro. They are remembered, so that `k != "force"` notices `Force`. */
  takeKeys(map: JsonObject): string[] {
    const keys = this.keys(map);
    this.#keysInHand ??= new Set();
    for (const key of keys) {
      this.scan(key.length);
      this.#keysInHand.add(key);
    }
    return keys;
  }

  isKey(text: string): boolean {
    if (!this.#keysInHand) return false;
    this.scan(text.length);
    return this.#keysInHand.has(text);
  }

  /** The value under a key, unless the map has another key that some server would take for it. */
  lookUp(map: JsonObject, key: string, folded = this.fold(key)): Json | undefined {
    if (this.#hasTwin(map, key, folded)) throw respelt();
    return Object.hasOwn(map, key) ? map[key] : undefined;
  }

  #hasTwin(map: JsonObject, key: string, folded: string): boolean {
    if (!this.#charged?.has(map)) {
      const keys = this.keys(map);
      if (keys.length <= FEW_KEYS) {
        return keys.some((other) => other !== key && mayFoldTo(other, folded) && this.fold(other) === folded);
      }
      for (const other of keys) this.chargeFolding(other);
      (this.#charged ??= new Set()).add(map);
    }
    const spelling = spellingsOf(map).get(folded);
    return spelling !== undefined && spelling !== key;
  }
}

export function isAscii(text: string): boolean {
  return !/[\u0080-\uffff]/.test(text);
}

export function respelt(): EvaluationError {
  return new EvaluationError('a key differs only in case or punctuation from the one that is read');
}

/** A cheap test that spares most keys the folding, which keeps a leading ASCII letter, in lower case. */
function mayFoldTo(key: string, folded: string): boolean {
  const first = key.charCodeAt(0) | 0x20;
  return first < 0x61 || first > 0x7a || first === folded.charCodeAt(0);
}
