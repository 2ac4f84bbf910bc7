/** The program called keelson wrongly. Trying again cannot help. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

/** Thrown from a reconcile to fail without a retry. The next change runs it again. */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}

/** A Lease was lost, so the work that it covered must stop. */
export class LeaseLostError extends Error {
  override readonly name = "LeaseLostError";
}

/** The server does not serve a kind: its CRD is missing, or the version is not served. */
export class KindNotServedError extends Error {
  override readonly name = "KindNotServedError";
}

/** The `Status` object with which the server explains a failure. */
export interface Status {
  readonly code: number;
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly details?:
    | {
        readonly name?: string;
        readonly group?: string;
        readonly kind?: string;
        readonly uid?: string;
        readonly retryAfterSeconds?: number;
        readonly causes?: readonly { reason?: string; message?: string; field?: string }[];
      }
    | undefined;
}

/** The server answered with a failure. The common codes have subclasses. */
export class ApiError extends Error {
  override readonly name: string = "ApiError";
  /** The HTTP status code. */
  readonly code: number;
  /** Such as `AlreadyExists` or `Expired`. */
  readonly reason: string | undefined;
  readonly status: Status;

  constructor(message: string, status: Status) {
    super(message);
    this.code = status.code;
    this.reason = status.reason;
    this.status = status;
  }
}

/** 403. */
export class ForbiddenError extends ApiError {
  override readonly name = "ForbiddenError";
}

/** 404. */
export class NotFoundError extends ApiError {
  override readonly name = "NotFoundError";
}

/** 409: the object changed since it was read, or (reason `AlreadyExists`) its name is taken. */
export class ConflictError extends ApiError {
  override readonly name = "ConflictError";
}

/** 422. */
export class InvalidError extends ApiError {
  override readonly name = "InvalidError";
}

const classByCode: Partial<Record<number, typeof ApiError>> = {
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  422: InvalidError,
};

export function apiError(message: string, status: Status): ApiError {
  return new (classByCode[status.code] ?? ApiError)(message, status);
}

/** For a conflict that keelson finds itself. Like the server's, it ends in a quiet rerun. */
export function conflict(message: string): ConflictError {
  return new ConflictError(message, { code: 409, reason: "Conflict", message });
}

export function toError(thrown: unknown): Error {
  if (thrown instanceof Error) return thrown;
  return new Error(typeof thrown === "string" ? thrown : `A non-error (${typeof thrown}) was thrown`, {
    cause: thrown,
  });
}
