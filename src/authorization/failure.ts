/** Why a step of signing in cannot go on, in a sentence fit to show the person. It is returned, never thrown. */
export class SignInFailure {
  readonly status: number;
  readonly message: string;

  constructor(status: number, message: string) {
    this.status = status;
    this.message = message;
  }
}
