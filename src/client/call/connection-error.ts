/**
 * No complete answer came: the server was out of reach, the connection broke, or time ran out. Its message says
 * whether a write may have happened.
 */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
  /** The code of the cause, if it has one, such as `ECONNREFUSED`, `ETIMEDOUT` or `CERT_HAS_EXPIRED`. */
  readonly code: string | undefined;

  /** Makes the error, as a test's stand-in for a client might. */
  constructor(message: string, { code }: { code?: string | undefined } = {}) {
    super(message);
    this.code = code;
  }
}
