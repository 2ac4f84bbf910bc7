/** The program called keelson wrongly. Trying again cannot help. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

/** Throw this from a reconcile to fail without a retry. The object's next change runs it again. */
export class TerminalError extends Error {
  override readonly name = "TerminalError";
}

/** Throw this from a reconcile to fail and name the delay before the retry, as an API's Retry-After header does. */
export class RetryError extends Error {
  override readonly name = "RetryError";
  /** The delay before the retry. If it is 0 or less, the controller's backoff applies. A change runs the object sooner. */
  readonly afterMs: number;

  /** Makes the error. It also takes a `cause`, as any error does. */
  constructor(
    message: string,
    options: ErrorOptions & {
      /** The delay before the retry. */
      readonly afterMs: number;
    },
  ) {
    super(message, options);
    const afterMs = (options as Partial<typeof options> | undefined)?.afterMs;
    if (afterMs === undefined || !Number.isFinite(afterMs)) {
      throw new UsageError(
        `RetryError: afterMs must be a number of milliseconds, as in new RetryError(message, { afterMs: 30_000 }). The message was: ${message}`,
      );
    }
    this.afterMs = afterMs;
  }
}

/** A Lease was lost, so the work that it covered must stop. */
export class LeaseLostError extends Error {
  override readonly name = "LeaseLostError";
}

/**
 * The server does not serve a kind: its CRD is missing, or the version is not served. `get` and `delete` never take
 * this for an absent object.
 */
export class KindNotServedError extends Error {
  override readonly name = "KindNotServedError";
}

/** The `Status` object with which the server explains a failure. */
export interface Status {
  /** The HTTP status code. */
  readonly code: number;
  /** One CamelCase word, such as `NotFound`. */
  readonly reason?: string | undefined;
  /** The explanation for people. */
  readonly message?: string | undefined;
  /** The object concerned, the fields at fault, and when to try again, as far as the server says. */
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
  /** The server's reason, such as `AlreadyExists` or `Expired`. */
  readonly reason: string | undefined;
  /** The server's whole explanation. */
  readonly status: Status;

  /** Makes the error, as a test's stand-in for a client might. */
  constructor(message: string, status: Status) {
    super(message);
    this.code = status.code;
    this.reason = status.reason;
    this.status = status;
  }
}

/** The server answered 403, because the caller lacks a permission or an admission rule refused the request. */
export class ForbiddenError extends ApiError {
  override readonly name = "ForbiddenError";

  /** Whether the object could not be created because its namespace is being deleted. No retry will succeed there. */
  get isNamespaceTerminating(): boolean {
    return isNamespaceTerminating(this);
  }
}

/** The server answered 404. */
export class NotFoundError extends ApiError {
  override readonly name = "NotFoundError";
}

/**
 * The server answered 409. The object changed since it was read, or with the reason `AlreadyExists` its name is
 * taken.
 */
export class ConflictError extends ApiError {
  override readonly name = "ConflictError";
}

/** The server answered 422, because the object is not valid. */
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

/**
 * The text of an error, for people. Only a failed fetch has its cause added.
 * Another error may wrap one in order to hide what that quotes.
 */
export function messageOf(error: Error): string {
  // Users' code can put anything in `message`, and a hook must not throw.
  const { message }: { readonly message: unknown } = error;
  if (typeof message !== "string") return "";
  if (!isFailedFetch(error)) return message;
  // When several addresses were tried, there is only a code.
  return `${message}: ${error.cause.message || (error.cause.code ?? error.cause.name)}`;
}

/** `fetch` reports a network's failure as a TypeError, with the reason in its cause. */
export function isFailedFetch(error: unknown): error is TypeError & { cause: NodeJS.ErrnoException } {
  return (
    error instanceof TypeError &&
    error.cause instanceof Error &&
    /^(fetch failed|terminated)$/.test(error.message)
  );
}

/** Whether the server refused to create an object because its namespace is being deleted. */
export function isNamespaceTerminating(error: unknown): error is ApiError {
  const causes = error instanceof ApiError ? error.status.details?.causes : undefined;
  return causes?.some(({ reason }) => reason === "NamespaceTerminating") ?? false;
}
