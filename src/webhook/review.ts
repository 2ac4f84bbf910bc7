import { toError } from "../core/errors.js";
import { isRecord, type JsonObject } from "../core/json.js";
import type { LogFields } from "../core/logger.js";
import { parseExact } from "./exact-json.js";

/** What is wrong with a request. The message never quotes the request. */
export class Refusal {
  readonly code: 400 | 413;
  readonly message: string;

  constructor(code: 400 | 413, message: string) {
    this.code = code;
    this.message = message;
  }
}

export interface ReviewFormat {
  readonly kind: string;
  readonly group: string;
  readonly maxMiB: number;
}

export interface Review {
  readonly apiVersion: string;
  readonly uid: string;
  readonly request: JsonObject;
}

/** Reads the envelope that admission and conversion share. */
export async function readReview(http: Request, format: ReviewFormat): Promise<Review | Refusal> {
  const { kind, group } = format;
  const malformed = (problem: string) => new Refusal(400, `Malformed ${kind}: ${problem}.`);
  if (http.method !== "POST") return malformed("send it with POST");
  if (!/^application\/json\s*(;|$)/i.test(http.headers.get("content-type") ?? "")) {
    return malformed("the Content-Type must be application/json");
  }
  let review: unknown;
  try {
    const body = await readBody(http, format.maxMiB * 2 ** 20);
    if (!body) return new Refusal(413, `The ${kind} is too large. It must be below ${format.maxMiB} MiB.`);
    review = parseExact(new TextDecoder("utf-8", { fatal: true }).decode(body));
  } catch {
    // The parser's own message quotes the input, which may be a Secret.
    return malformed("the body is not complete JSON in UTF-8, or is nested too deeply");
  }
  const apiVersion = [`${group}/v1`, `${group}/v1beta1`].find(
    (known) => isRecord(review) && review.apiVersion === known,
  );
  if (!isRecord(review) || review.kind !== kind || !apiVersion) {
    return malformed(`expected kind ${kind} and apiVersion ${group}/v1`);
  }
  const { request } = review;
  if (!isRecord(request) || typeof request.uid !== "string") return malformed("request.uid is missing");
  return { apiVersion, uid: request.uid, request };
}

async function readBody({ headers, body }: Request, limit: number): Promise<Buffer | undefined> {
  if (Number(headers.get("content-length")) >= limit) return undefined;
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size >= limit) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Log fields for a crash. An error about a Secret may quote it in any form, so only its place is kept. */
export function crashFields(thrown: unknown, isSensitive: boolean): LogFields {
  const error = toError(thrown);
  if (!isSensitive) return { err: error };
  const { name, message, stack = "" } = error;
  const heading = `${name}: ${message}\n`;
  const frames = stack.startsWith(heading) ? stack.slice(heading.length).split("\n") : [];
  const err = new Error(`${name} (its message is withheld, since it may quote a credential)`);
  err.stack = [err.message, ...frames.filter((line) => /^ {4}at .*:\d+:\d+\)?$/.test(line))].join("\n");
  return { err };
}
