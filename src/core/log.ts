type LogMethod = (fields: object, message: string) => void;

/** The part of pino that the product uses. */
export interface Log {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** Only an error's words are ever logged: the objects that libraries throw can hold tokens and claims. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const own = error.message || (error as NodeJS.ErrnoException).code || error.name;
  return error.cause instanceof Error ? `${own}: ${describeError(error.cause)}` : own;
}
