import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type { AbortSource } from "../../core/async.js";

/**
 * The most that a reply's headers may hold. Each warning is a header, and the API server sends up to 4,096 of them,
 * which is far past Node's defaults.
 */
export const maxHeaderBytes = 2 ** 20;

/** One HTTP request, in either protocol. */
export interface Exchange<Signal extends AbortSource = AbortSignal> {
  readonly method: string;
  /** With the server's prefix and the query. */
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: Uint8Array | undefined;
  /** Ends the exchange at any point, also while its body is being read. */
  readonly signal: Signal;
  /** Called with a connection in hand, just before the first byte goes out. It throws to send nothing. */
  readonly onSend: () => void;
}

export interface Reply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Throws if the body is cut. Read it to its end, or abort the exchange. */
  readonly body: AsyncIterable<Buffer>;
  /** The cheaper way to read `body`, for one who never makes it wait. It rejects if `take` throws. */
  readonly consume: (take: (chunk: Buffer) => void) => Promise<void>;
  /** Whether the transport will notice a dead peer by itself. */
  readonly pinged: boolean;
}

/**
 * How far a failed exchange came. Only at `sent` can the server have acted on it.
 * `declined` is the server's promise that it did not: a refused stream, or one past a GOAWAY.
 */
export type Stage = "proxy" | "connect" | "tls" | "declined" | "sent";

export class TransportFailure extends Error {
  override readonly name = "TransportFailure";
  readonly stage: Stage;
  readonly code: string | undefined;

  constructor(stage: Stage, cause: NodeJS.ErrnoException) {
    // Trying several addresses gives an AggregateError, which has a code and no message.
    const reason = "reason" in cause && typeof cause.reason === "string" ? cause.reason : cause.message;
    super(reason.trim() || (cause.code ?? "unknown failure"));
    this.stage = stage;
    this.code = cause.code;
  }
}

export function failureAt(stage: Stage, thrown: unknown): TransportFailure {
  if (thrown instanceof TransportFailure) return thrown;
  return new TransportFailure(stage, thrown instanceof Error ? thrown : new Error(String(thrown)));
}
