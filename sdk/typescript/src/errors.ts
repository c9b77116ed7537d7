import type { Problem } from "./types.gen.js";

/** The base of every error here. */
export class RouseError extends Error {
  override name = this.constructor.name;
}

/** The server was not reached, or its answer was cut short. The call may have had its effect. */
export class DisconnectedError extends RouseError {}

/** A refusal by the server. `code`, such as NAME_TAKEN, is more exact than the class. */
export class APIError extends RouseError {
  readonly status: number;
  readonly code: string;
  readonly requestId: string;
  readonly retryable: boolean;

  constructor(
    problem: Partial<Problem>,
    /** In seconds. */
    readonly retryAfter = 0,
  ) {
    super(problem.detail);
    this.status = problem.status ?? 0;
    this.code = problem.code ?? "";
    this.requestId = problem.request_id ?? "";
    this.retryable = problem.retryable ?? false;
  }
}

/** The key or token is refused: 401 or 403. */
export class UnauthorizedError extends APIError {}
/** There is no such sandbox, file, process or snapshot: 404. */
export class NotFoundError extends APIError {}
/** The present state does not allow it: 409. */
export class ConflictError extends APIError {}
/** The request is wrong: 413 or 422. */
export class InvalidError extends APIError {}
/** It may work later: 429 or 503. */
export class UnavailableError extends APIError {}

const kinds: Record<number, typeof APIError> = {
  401: UnauthorizedError,
  403: UnauthorizedError,
  404: NotFoundError,
  409: ConflictError,
  413: InvalidError,
  422: InvalidError,
  429: UnavailableError,
  503: UnavailableError,
};

export function refusal(problem: Partial<Problem> | null, status = 0, retryAfter = 0): APIError {
  if (!problem?.code) problem = { status, detail: `the server answered ${status}, and not as Rouse does` };
  return new (kinds[problem.status ?? status] ?? APIError)(problem, retryAfter);
}

/** Returns disconnected, for a call that fails with its signal's reason if that is why it was cut. */
export function disconnectedUnless(signal: AbortSignal | undefined): (cause: unknown) => never {
  return (cause) => {
    signal?.throwIfAborted();
    disconnected(cause);
  };
}

export function disconnected(cause: unknown): never {
  const reason = cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause;
  throw new DisconnectedError(`no answer from Rouse: ${String(reason)}`, { cause: reason });
}
