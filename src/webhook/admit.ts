import { UsageError } from "../core/errors.js";
import { draft, isRecord, type JsonObject } from "../core/json.js";
import { describeKind, groupOf, type Kind } from "../core/kind.js";
import type { AdmissionContext, Operation } from "./context.js";
import { patchBetween } from "./exact-json.js";
import { crashFields, readReview, Refusal } from "./review.js";
import type { Answer, Surroundings } from "./webhook.js";

export interface Admission {
  readonly type: "validate" | "mutate";
  readonly name: string;
  readonly kind: Kind;
  readonly subresource: string | undefined;
  readonly operations: readonly Operation[];
  readonly decide: (object: never, ctx: never) => unknown;
}

const format = { kind: "AdmissionReview", group: "admission.k8s.io", maxMiB: 7 };
const reasons = { 400: "BadRequest", 403: "Forbidden", 413: "RequestEntityTooLarge", 500: "InternalError" };
const allOperations: readonly unknown[] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

function refused(code: keyof typeof reasons, message: string): JsonObject {
  return { allowed: false, status: { status: "Failure", code, reason: reasons[code], message } };
}

/** The HTTP status is always 200. The verdict and its code are inside. */
export async function admit(admission: Admission, http: Request, around: Surroundings): Promise<Answer> {
  const review = await readReview(http, format);
  const { apiVersion, uid } =
    review instanceof Refusal ? { apiVersion: `${format.group}/v1`, uid: "" } : review;
  const answer = (verdict: JsonObject, crashed = false) => ({
    response: Response.json({ apiVersion, kind: format.kind, response: { uid, ...verdict } }),
    crashed,
  });
  const refuse = ({ code, message }: Refusal) => {
    around.log.warn(message);
    return answer(refused(code, message));
  };
  if (review instanceof Refusal) return refuse(review);
  const { request } = review;
  const problem = problemWith(request, admission);
  if (problem) return refuse(new Refusal(400, `Malformed AdmissionReview: ${problem}.`));
  // A configuration from another release of the operator may send more than this one asks for.
  if (!admission.operations.includes(request.operation as Operation)) return answer({ allowed: true });

  const log = around.log.child({ namespace: request.namespace, name: request.name, review: uid });
  try {
    return answer(await judge(admission, request, http.signal, { ...around, log }));
  } catch (thrown) {
    const isSensitive = ["Secret", "TokenReview"].includes(admission.kind.kind);
    log.error(crashFields(thrown, isSensitive), "The webhook failed");
    // The caller may not be entitled to whatever the error says.
    return answer(refused(500, `The webhook failed. Its log has the cause, under review ${uid}.`), true);
  }
}

function problemWith(request: JsonObject, { kind, subresource }: Admission): string | undefined {
  const { operation, resource, object, oldObject } = request;
  if (!allOperations.includes(operation)) return `request.operation must be ${allOperations.join(" or ")}`;
  if (operation !== "DELETE" && !isRecord(object)) return "request.object is missing";
  if ((operation === "UPDATE" || operation === "DELETE") && !isRecord(oldObject)) {
    return "request.oldObject is missing";
  }
  const subject = (operation === "DELETE" ? oldObject : object) as JsonObject;
  const isOurs = subresource
    ? isRecord(resource) && resource.resource === kind.plural && (resource.group ?? "") === groupOf(kind)
    : subject.apiVersion === kind.apiVersion && subject.kind === kind.kind;
  if (isOurs && (request.subResource ?? "") === (subresource ?? "")) return undefined;
  const wanted = describeKind(kind) + (subresource ? `/${subresource}` : "");
  return `this webhook is for ${wanted} only. Check the rules in its configuration`;
}

async function judge(
  { type, decide }: Admission,
  request: JsonObject,
  signal: AbortSignal,
  { client, log }: Surroundings,
): Promise<JsonObject> {
  const denials: string[] = [];
  const warnings: string[] = [];
  const text = (value: unknown) => (typeof value === "string" && value !== "" ? value : undefined);
  const ctx: AdmissionContext = {
    operation: request.operation as Operation,
    oldObject: request.oldObject ?? undefined,
    name: text(request.name),
    namespace: text(request.namespace),
    user: { username: "", groups: [], ...(isRecord(request.userInfo) && request.userInfo) },
    dryRun: request.dryRun === true,
    log,
    signal,
    get client() {
      if (client) return client;
      throw new UsageError(
        "ctx.client: this webhook was given no client. Pass { client } to handle or listen.",
      );
    },
    deny: (message) => void denials.push(text(message) ?? "No reason was given"),
    // The server drops a warning that has a control character.
    warn: (message) => void warnings.push(message.replace(/\p{Cc}+/gu, " ")),
  };
  const original = ctx.operation === "DELETE" ? request.oldObject : request.object;
  const object = type === "mutate" ? draft(original) : original;
  const returned = await decide(object as never, ctx as never);

  const extras = warnings.length > 0 && { warnings };
  if (denials.length > 0) return { ...refused(403, denials.join("; ")), ...extras };
  if (returned !== object && looksLikeDenial(type, returned)) {
    throw new UsageError(`What ${type} returns is no verdict. Call ctx.deny(message), or return nothing.`);
  }
  if (type === "validate") return { allowed: true, ...extras };
  if (returned !== object && isRecord(returned) && "kind" in returned && "metadata" in returned) {
    throw new UsageError("mutate must edit the object in place. A returned copy is not used.");
  }
  const patch = await patchBetween(original, object);
  const change = patch && { patchType: "JSONPatch", patch: Buffer.from(patch).toString("base64") };
  return { allowed: true, ...change, ...extras };
}

/** Ignoring one would let through what its author meant to stop. A mutator may return whatever it assigned. */
function looksLikeDenial(type: Admission["type"], returned: unknown): boolean {
  if (returned instanceof Error || (isRecord(returned) && returned.allowed === false)) return true;
  const isMessage = (value: unknown) => typeof value === "string" || value instanceof Error;
  return type === "validate" && (returned === false || [returned].flat().some(isMessage));
}
