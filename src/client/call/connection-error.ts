/** No complete answer came: the server was out of reach, the connection broke, or time ran out. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";
  /** Such as `ECONNREFUSED`, `ETIMEDOUT` or `CERT_HAS_EXPIRED`, where the cause has a code. */
  readonly code: string | undefined;

  constructor(message: string, { code }: { code?: string | undefined } = {}) {
    super(message);
    this.code = code;
  }
}
