import { METHODS, validateHeaderName, validateHeaderValue } from "node:http";
import { UsageError } from "../../core/errors.js";
import { isDictionary } from "../../core/json.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { encodeJson } from "../../core/json-encoding.js";
import type { RequestOptions } from "../options.js";
import { withQuery } from "../call/paths.js";
import { Call } from "../call/call.js";
import type { Reply } from "../transport/exchange.js";

const statusesWithoutBody = new Set([204, 205]);

export async function rawRequest(caller: Caller, path: string, options: RequestOptions): Promise<Response> {
  checkCall("client.request", options, ["method", "query", "headers", "body", "stream", "signal"]);
  if (typeof path !== "string" || !/^\/(?!\/)[!"$-~]*$/.test(path) || /\/(\.|%2e){1,2}([/?]|$)/i.test(path)) {
    throw new UsageError(
      `client.request: expected a path on the server such as "/version", with no "." or ".." part. ` +
        `Pass each name in it through encodeURIComponent.`,
    );
  }
  const { query = {}, stream, signal } = options;
  checkQuery(query);
  const method = toMethod(options.method ?? "GET");
  const action = `${method} ${path.split("?", 1)[0] ?? ""}`;
  const body = toBytes(action, options.body);
  const headers = {
    accept: "application/json, */*",
    ...(body ? { "content-type": "application/json" } : {}),
    ...toHeaders(options.headers ?? {}),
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

function toMethod(given: unknown): string {
  const method = typeof given === "string" ? given.toUpperCase() : "";
  if (METHODS.includes(method)) return method;
  throw new UsageError('client.request: method must be an HTTP method, such as "POST".');
}

/** URLSearchParams and Headers have no fields, so they would pass for empty, and a selector would be lost. */
function entriesOf(option: string, value: unknown): [string, unknown][] {
  if (isDictionary(value)) return Object.entries(value);
  throw new UsageError(`client.request: ${option} must be a plain object. Object.fromEntries() makes one.`);
}

function checkQuery(query: unknown): void {
  const isScalar = (item: unknown) => ["string", "number", "boolean"].includes(typeof item);
  for (const [name, value] of entriesOf("query", query)) {
    if (value === undefined || [value].flat().every(isScalar)) continue;
    throw new UsageError(
      `client.request: the query parameter "${name}" must be a string, a number, a boolean or a list of them.`,
    );
  }
}

function toHeaders(given: unknown): Record<string, string> {
  const entries = entriesOf("headers", given).map(([name, value]): [string, string] => {
    if (typeof value === "string" && isHeader(name, value)) return [name.toLowerCase(), value];
    throw new UsageError(
      `client.request: the header ${JSON.stringify(name)} needs a plain name, and one line of text as its value.`,
    );
  });
  return Object.fromEntries(entries);
}

function isHeader(name: string, value: string): boolean {
  try {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    return true;
  } catch {
    return false;
  }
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
