import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http";
import type { Writable } from "node:stream";
import type { Status } from "../../core/errors.js";

/** What the responses of HTTP/1.1 and HTTP/2 have in common. */
export interface Reply extends Writable {
  writeHead(status: number, headers: OutgoingHttpHeaders): unknown;
  flushHeaders?(): void;
}

const hopByHop =
  /^(:|(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|host|expect)$)/;

export function endToEnd(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !hopByHop.test(name)));
}

/** Resets the stream under HTTP/2, and the connection under HTTP/1.1. */
export function cut(reply: Reply): void {
  reply.destroy(new Error("Cut by the relay"));
}

const reasons: Partial<Record<number, string>> = {
  400: "BadRequest",
  401: "Unauthorized",
  403: "Forbidden",
  404: "NotFound",
  409: "Conflict",
  410: "Expired",
  413: "RequestEntityTooLarge",
  422: "Invalid",
  429: "TooManyRequests",
  500: "InternalError",
  503: "ServiceUnavailable",
  504: "Timeout",
};

export function statusObject({ code, reason, message, details }: Status): object {
  return {
    kind: "Status",
    apiVersion: "v1",
    metadata: {},
    status: "Failure",
    message: message ?? `the relay answered with ${code}`,
    reason: reason ?? reasons[code],
    details,
    code,
  };
}

export function answer(reply: Reply, status: Status): void {
  const retryAfter = status.details?.retryAfterSeconds;
  reply.writeHead(status.code, {
    "content-type": "application/json",
    ...(retryAfter !== undefined && { "retry-after": String(retryAfter) }),
  });
  reply.end(JSON.stringify(statusObject(status)));
}
