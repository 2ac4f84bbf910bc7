import { ApiError, apiError, UsageError } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import { checkKind, describeKind, type Kind } from "../../core/kind.js";
import type { ObjectMeta, Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import type { WriteVerb } from "../../core/writes.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { encodeJson } from "../../core/json-encoding.js";
import { withMicroTimes } from "../encoding/micro-times.js";
import type { ApplyOptions, WriteOptions } from "../options.js";
import { withQuery } from "../call/paths.js";
import { hasMetadata } from "./reads.js";
import { isReview, reportWrite } from "./report-write.js";
import type { Repeat } from "../call/retry.js";
import { Call } from "../call/call.js";
import { locate, rethrow, type Target } from "./target.js";

export const writeOptionNames = ["subresource", "fieldManager", "dryRun", "fieldValidation", "signal"];

const methods = { create: "POST", update: "PUT", patch: "PATCH", apply: "PATCH" };

export const mergePatchType = "application/merge-patch+json";

const patchTypes = new Map([
  ["merge", mergePatchType],
  ["json", "application/json-patch+json"],
  ["strategic", "application/strategic-merge-patch+json"],
]);

const subresourceKinds = new Map<string | undefined, Kind>([
  ["scale", { apiVersion: "autoscaling/v1", kind: "Scale" }],
  ["eviction", { apiVersion: "policy/v1", kind: "Eviction" }],
  ["binding", { apiVersion: "v1", kind: "Binding" }],
  ["token", { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest" }],
]);

/** Creates, updates or applies a whole object. */
export async function writeObject(
  caller: Caller,
  verb: "create" | "update" | "apply",
  kind: Kind,
  object: unknown,
  options: ApplyOptions,
): Promise<JsonObject> {
  const where = `client.${verb}`;
  checkKind(where, kind);
  checkCall(where, options, verb === "apply" ? [...writeOptionNames, "force"] : writeOptionNames);
  if (!hasMetadata(object)) {
    throw new UsageError(
      `Cannot ${verb} ${kind.kind}: expected an object with metadata, such as { metadata: { name } }.`,
    );
  }
  if (verb === "apply" && !(options.fieldManager ?? caller.fieldManager)) {
    throw new UsageError(
      `Cannot apply ${kind.kind}: give a fieldManager, the name under which you own the fields.`,
    );
  }
  const { subresource, signal } = options;
  const { name, namespace } = object.metadata as ObjectMeta;
  const reach = verb === "create" && subresource === undefined ? "collection" : "object";
  // To the server, an empty name in a body is an absent one.
  const address = { name: name === "" ? undefined : name, namespace, subresource, signal };
  const target = await locate(caller, verb, kind, reach, address);

  return submit(caller, verb, target, {
    options,
    body: withType(target, object),
    contentType: verb === "apply" ? "application/apply-patch+yaml" : "application/json",
    repeat: repeatFor(verb, target),
  });
}

function repeatFor(verb: WriteVerb, { name, subresource }: Target): Repeat {
  // An eviction's 429 is a disruption budget's answer, which the caller wants to hear.
  if (subresource === "eviction") return "unseen";
  return verb === "create" && name === undefined ? "throttled" : "invited";
}

function withType({ kind, subresource, action }: Target, object: JsonObject): JsonObject {
  const expected = subresourceKinds.get(subresource) ?? kind;
  const { apiVersion = expected.apiVersion, kind: name = expected.kind } = object;
  if (subresource === undefined && (apiVersion !== kind.apiVersion || name !== kind.kind)) {
    throw new UsageError(
      `Cannot ${action}: the object says that it is ${String(apiVersion)} ${String(name)}, ` +
        `not ${describeKind(kind)}. Pass the kind that matches it.`,
    );
  }
  return object.apiVersion && object.kind ? object : Object.assign({}, object, { apiVersion, kind: name });
}

export async function patch(
  caller: Caller,
  kind: Kind,
  ref: Ref | string,
  change: unknown,
  options: WriteOptions,
): Promise<JsonObject> {
  checkCall("client.patch", options, writeOptionNames);
  const target = await locate(caller, "patch", kind, "object", { ...options, ...refForClient("patch", ref) });
  const given = isRecord(change) ? Object.entries(change).filter(([, value]) => value !== undefined) : [];
  const [type = "", body] = given[0] ?? [];
  const contentType = patchTypes.get(type);
  if (given.length !== 1 || !contentType || !(type === "json" ? Array.isArray(body) : isRecord(body))) {
    throw new UsageError(
      `Cannot ${target.action}: give exactly one of { merge: {…} }, { json: […] } and { strategic: {…} }. ` +
        `For server-side apply, call apply().`,
    );
  }
  try {
    // A JSON Patch that appends to a list would append twice.
    const repeat = type === "json" ? "throttled" : "invited";
    return await submit(caller, "patch", target, { options, body, contentType, repeat });
  } catch (error) {
    if (type !== "strategic" || !(error instanceof ApiError) || error.code !== 415) throw error;
    throw apiError(
      `Cannot ${target.action}: only built-in kinds take a strategic merge patch (415). ` +
        `Use { merge }, { json } or apply().`,
      error.status,
    );
  }
}

interface Submission {
  readonly options: ApplyOptions;
  readonly body: unknown;
  readonly contentType: string;
  readonly repeat: Repeat;
}

export async function submit(
  caller: Caller,
  verb: keyof typeof methods,
  target: Target,
  { options, body, contentType, repeat }: Submission,
): Promise<JsonObject> {
  const { dryRun, force, fieldManager = caller.fieldManager, fieldValidation = "Strict" } = options;
  const { action, signal } = target;
  const query = {
    fieldManager,
    fieldValidation,
    force: force ? true : undefined,
    dryRun: dryRun ? "All" : undefined,
  };
  const call = new Call(caller, {
    action,
    method: methods[verb],
    path: withQuery(target.path, query),
    headers: { "content-type": contentType },
    body: encodeJson(action, withMicroTimes(target.kind, body)),
    signal,
    repeat,
    storesNothing: dryRun || isReview(target.kind),
  });
  try {
    return await (dryRun ? call.object() : reportWrite(caller, verb, target, call));
  } catch (error) {
    return rethrow(caller, target, error);
  }
}
