import type { Problem } from '../core/problem.ts';
import { REASONS } from '../core/reasons.ts';
import type { Reason } from '../core/reasons.ts';
import { Refusal } from '../core/refusal.ts';
import type { BodyProblem, ErrorBody } from './types.ts';

/** The errors that only the admin API gives. It shares the others with the gate. */
const STATUSES = {
  forbidden: 403,
  not_found: 404,
  digest_mismatch: 409,
  already_decided: 409,
  expired: 409,
  already_signed_in: 409,
  sign_in_failed: 401,
  issuer_unavailable: 503,
};
const MAX_PROBLEMS = 20;

type OwnCode = keyof typeof STATUSES;
const isOwn = (code: string): code is OwnCode => Object.hasOwn(STATUSES, code);

/** The admin API's "no". Like a `Refusal`, it is returned and never thrown. */
export class Failure implements ErrorBody {
  readonly error: OwnCode | Reason;
  readonly message: string;
  readonly problems: readonly BodyProblem[] | undefined;

  constructor(error: OwnCode | Reason, message: string, problems?: readonly BodyProblem[]) {
    this.error = error;
    this.message = message;
    this.problems = problems;
  }

  get status(): number {
    return isOwn(this.error) ? STATUSES[this.error] : REASONS[this.error].status;
  }
}

export const isRefused = (value: unknown) => value instanceof Failure || value instanceof Refusal;

export function failureOf(refused: Failure | Refusal): Failure {
  return refused instanceof Refusal ? new Failure(refused.reason, refused.message) : refused;
}

export const notFound = (what: string) => new Failure('not_found', `there is no such ${what}.`);

export function bodyProblems(problems: readonly Problem[]): BodyProblem[] {
  return problems
    .slice(0, MAX_PROBLEMS)
    .map(({ path, message, fix }) => ({ path: path.join('.'), message, fix }));
}

export function invalid(found: readonly Problem[]): Failure {
  const problems = bodyProblems(found);
  const sentences = problems.map(({ path, message }) => (path ? `${path}: ${message}` : message));
  return new Failure('invalid_params', sentences.join('; '), problems);
}
