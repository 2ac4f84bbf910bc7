import { UsageError } from "../../core/errors.js";
import { checkOptions } from "../../core/options.js";
import type { Caller } from "../caller.js";
import { encodeJson } from "../encoding/encode.js";
import type { RequestOptions } from "../options.js";
import { withQuery } from "../call/paths.js";
import { Call } from "../call/call.js";
import type { Reply } from "../transport/exchange.js";

const statusesWithoutBody = new Set([204, 205]);

export async function rawRequest(caller: Caller, path: string, options: RequestOptions): Promise<Response> {
  checkOptions("client.request", options, ["method", "query", "headers", "body", "stream", "signal"]);
  if (typeof path !== "string" || !/^\/(?!\/)[!"$-~]*$/.test(path) || /\/(\.|%2e){1,2}([/?]|$)/i.test(path)) {
    throw new UsageError(
      `client.request: expected a path on the server such as "/version", with no "." or ".." part. ` +
        `Pass each name in it through encodeURIComponent.`,
    );
  }
  const { query = {}, stream, signal } = options;
  const method = (options.method ?? "GET").toUpperCase();
  const action = `${method} ${path.split("?", 1)[0] ?? ""}`;
  const body = toBytes(action, options.body);
  const headers = {
    accept: "application/json, */*",
    ...(body ? { "content-type": "application/json" } : {}),
    ...Object.fromEntries(
      Object.entries(options.headers ?? {}).map(([name, text]) => [name.toLowerCase(), text]),
    ),
  };
  const repeat = method === "GET" || method === "HEAD" ? "lost" : "throttled";
  const request = { action, method, path: withQuery(path, query), headers, body, signal, streams: stream };
  const call = new Call(caller, { ...request, repeat });

  if (!stream) {
    const { reply, bytes } = await call.whole();
    // The bytes are inflated, so these two would mislead whoever passes the response on.
    const { "content-encoding": encoding, "content-length": length, ...rest } = reply.headers;
    return toResponse(encoding === "gzip" ? { ...reply, headers: rest } : reply, bytes);
  }
  const { reply, chunks, scope } = await call.stream();
  if (statusesWithoutBody.has(reply.status)) scope.abort();
  const iterator = chunks[Symbol.asyncIterator]();
  const source = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await iterator.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: () => scope.abort(),
  });
  return toResponse(reply, source);
}

function toBytes(action: string, body: unknown): Uint8Array | undefined {
  if (body === undefined || body instanceof Uint8Array) return body;
  return typeof body === "string" ? Buffer.from(body) : encodeJson(action, body);
}

function toResponse({ status, headers }: Reply, body: Buffer | ReadableStream<Uint8Array>): Response {
  const pairs = Object.entries(headers)
    .filter(([name]) => !name.startsWith(":"))
    .flatMap(([name, value = []]) => [value].flat().map((text): [string, string] => [name, text]));
  return new Response(statusesWithoutBody.has(status) ? null : body, { status, headers: pairs });
}
