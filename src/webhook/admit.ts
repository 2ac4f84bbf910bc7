import { isRecord, type JsonObject } from "../core/json.js";
import { describeKind, groupOf } from "../core/kind.js";
import { type Admission, ask } from "./ask.js";
import type { Operation } from "./context.js";
import { patchBetween } from "./exact-json.js";
import { finalizerChangeIn, keptAsRelease, speaksAs, withoutOldFaults } from "./finalizers.js";
import { crashFields, readReview, Refusal, type Review } from "./review.js";
import { Weight } from "./review-budget.js";
import type { Answer, Surroundings } from "./webhook.js";

const format = { kind: "AdmissionReview", group: "admission.k8s.io", maxMiB: 7, maxValues: 1_000_000 };
/** The object as parsed, the draft that a mutator edits, and one copy of each to compare. */
const copies = { validate: 2, mutate: 4 };
const reasons = {
  400: "BadRequest",
  403: "Forbidden",
  413: "RequestEntityTooLarge",
  429: "TooManyRequests",
  500: "InternalError",
};
const allOperations: readonly unknown[] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

function refused(code: keyof typeof reasons, message: string): JsonObject {
  return { allowed: false, status: { status: "Failure", code, reason: reasons[code], message } };
}

/** The HTTP status is always 200. The verdict and its code are inside. */
export async function admit(admission: Admission, http: Request, around: Surroundings): Promise<Answer> {
  const weight = new Weight(copies[admission.type]);
  try {
    return await answerTo(await readReview(http, format, weight), admission, http.signal, around);
  } finally {
    weight.release();
  }
}

async function answerTo(
  review: Review | Refusal,
  admission: Admission,
  signal: AbortSignal,
  around: Surroundings,
): Promise<Answer> {
  const { apiVersion, uid } =
    review instanceof Refusal ? (review.envelope ?? { apiVersion: `${format.group}/v1`, uid: "" }) : review;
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
    return answer(await judge(admission, request, signal, { ...around, log }));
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

/** Rejects with what the user's function threw. */
async function judge(
  admission: Admission,
  request: JsonObject,
  signal: AbortSignal,
  around: Surroundings,
): Promise<JsonObject> {
  const { client, log } = around;
  const isOperator = async () => {
    const username = isRecord(request.userInfo) && request.userInfo.username;
    if (!client) return false;
    return speaksAs(client, username, signal).catch((err: unknown) => {
      log.warn({ err }, "Cannot tell whether the operator itself asks, so the request counts as another's");
      return false;
    });
  };
  const change = finalizerChangeIn(request);
  let opinion = await ask(admission, request, signal, around);
  if (change && (opinion.crash || opinion.denials.length > 0)) {
    const isOwn = await isOperator();
    if (isOwn || (change.isRelease && !change.skipsCleanup)) {
      const idle = { ...request, object: change.undeleted, oldObject: change.undeleted, dryRun: true };
      opinion = withoutOldFaults(opinion, await ask(admission, idle, signal, around), isOwn);
    }
  }

  if (opinion.crash) throw opinion.crash.thrown;
  const { denials, warnings } = opinion;
  const extras = warnings.length > 0 && { warnings };
  if (denials.length > 0)
    return { ...refused(403, denials.map(({ message }) => message).join("; ")), ...extras };
  if (admission.type === "validate") return { allowed: true, ...extras };
  const original = request.object as JsonObject;
  const object = change?.isRelease
    ? await keptAsRelease(original, opinion.object, isOperator)
    : opinion.object;
  const patch = await patchBetween(original, object);
  const edits = patch && { patchType: "JSONPatch", patch: Buffer.from(patch).toString("base64") };
  return { allowed: true, ...edits, ...extras };
}
