import { parseObject } from "../client/encoding/body.js";
import { toError } from "../core/errors.js";
import { isRecord, type JsonObject } from "../core/json.js";
import type { LogFields } from "../core/logger.js";
import { parseExact } from "./exact-json.js";
import { budgetBytes, type Weight } from "./review-budget.js";

/** What is wrong with a request. Of the request, the message gives at most the object's name. */
export class Refusal {
  readonly code: 400 | 413 | 429;
  readonly message: string;
  /** Whom it answers, if that could be read. The API server takes an answer without the UID for a failed call. */
  readonly envelope: Omit<Review, "request"> | undefined;

  constructor(code: Refusal["code"], message: string, envelope?: Refusal["envelope"]) {
    this.code = code;
    this.message = message;
    this.envelope = envelope;
  }
}

export interface ReviewFormat {
  readonly kind: string;
  readonly group: string;
  readonly maxMiB: number;
  /** The most maps, lists, fields and items. Parsing blocks the process, and takes about a second for ten million. */
  readonly maxValues: number;
}

export interface Review {
  readonly apiVersion: string;
  readonly uid: string;
  readonly request: JsonObject;
}

/** How much of a refused review is searched for its UID and its object's name. */
const headBytes = 65_536;

/** Reads the envelope that admission and conversion share. The caller releases `weight` once it has answered. */
export async function readReview(
  http: Request,
  format: ReviewFormat,
  weight: Weight,
): Promise<Review | Refusal> {
  const { kind, group } = format;
  const malformed = (problem: string) => new Refusal(400, `Malformed ${kind}: ${problem}.`);
  if (http.method !== "POST") return malformed("send it with POST");
  if (!/^application\/json\s*(;|$)/i.test(http.headers.get("content-type") ?? "")) {
    return malformed("the Content-Type must be application/json");
  }
  let review: unknown;
  try {
    const body = await readBody(http, format, weight);
    if (body instanceof Refusal) return body;
    review = parseExact(new TextDecoder("utf-8", { fatal: true }).decode(body));
  } catch {
    // The parser's own message quotes the input, which may be a Secret.
    return malformed("the body is not complete JSON in UTF-8");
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

async function readBody(
  { headers, body }: Request,
  format: ReviewFormat,
  weight: Weight,
): Promise<Buffer | Refusal> {
  const { kind, maxMiB, maxValues } = format;
  const chunks: Uint8Array[] = [];
  let size = 0;
  const refuse = (code: Refusal["code"], problem: string) => {
    // At once, or reviews that arrive together would all be refused for the room that the others hold.
    weight.release();
    const { about, envelope } = headOf(Buffer.concat(chunks, Math.min(size, headBytes)));
    return new Refusal(code, `The ${kind}${about} ${problem}.`, envelope);
  };
  const tooLong = `is too large. It must be below ${maxMiB} MiB`;
  // Even of a review that says it is too long, the head is read, since the refusal needs its UID.
  const isTooLong = Number(headers.get("content-length")) >= maxMiB * 2 ** 20;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    chunks.push(chunk);
    if (size >= (isTooLong ? headBytes : maxMiB * 2 ** 20)) return refuse(413, tooLong);
    weight.add(chunk);
    if (weight.values > maxValues)
      return refuse(413, `is too large. It may hold ${maxValues} values at most`);
    if (weight.bytes > budgetBytes())
      return refuse(413, "would take more than half of the webhook's heap. Raise its --max-old-space-size");
    if (weight.isCrowdedOut) return refuse(429, "does not fit in memory beside those in progress. Try again");
  }
  return isTooLong ? refuse(413, tooLong) : Buffer.concat(chunks);
}

/** What the start of a review says of it. The API server writes the objects after the fields that name them. */
function headOf(start: Buffer): { about: string; envelope?: Refusal["envelope"] } {
  const text = start.toString();
  const head = parseObject(`${text.slice(0, Math.max(0, text.search(/,"objects?":/)))}}}`);
  const { uid, name, namespace, kind } = isRecord(head?.request) ? head.request : ({} as JsonObject);
  if (typeof uid !== "string" || typeof head?.apiVersion !== "string") return { about: "" };
  const key = [namespace, name].filter((part) => typeof part === "string" && part).join("/");
  const subject = [isRecord(kind) && kind.kind, key]
    .filter((part) => typeof part === "string" && part)
    .join(" ");
  return { about: subject && ` of ${subject}`, envelope: { apiVersion: head.apiVersion, uid } };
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
