import type { Kind } from "../../core/kind.js";
import type { Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { encodeJson } from "../../core/json-encoding.js";
import type { DeleteAllOptions, DeleteOptions } from "../options.js";
import { withQuery, type Query } from "../call/paths.js";
import { reportWrite } from "./report-write.js";
import { Call } from "../call/call.js";
import { confirmAbsent, locate, rethrow, selectorQuery, type Target } from "./target.js";

const optionNames = ["propagationPolicy", "gracePeriodSeconds", "dryRun", "signal"];

export async function deleteOne(
  caller: Caller,
  kind: Kind,
  ref: Ref | string,
  options: DeleteOptions,
): Promise<boolean> {
  checkCall("client.delete", options, ["preconditions", ...optionNames]);
  checkOptions("client.delete: preconditions", options.preconditions ?? {}, ["uid", "resourceVersion"]);
  const target = await locate(caller, "delete", kind, "object", {
    ...options,
    ...refForClient("delete", ref),
  });
  try {
    await send(caller, target, {}, options);
    return true;
  } catch (error) {
    await confirmAbsent(caller, target, error);
    return false;
  }
}

export async function deleteAll(caller: Caller, kind: Kind, options: DeleteAllOptions): Promise<void> {
  checkCall("client.deleteAll", options, ["namespace", "labels", "fields", ...optionNames]);
  const selectors = selectorQuery(options);
  const target = await locate(caller, "deleteAll", kind, "collection", options);
  await send(caller, target, selectors, options).catch((error: unknown) => rethrow(caller, target, error));
}

async function send(caller: Caller, target: Target, query: Query, options: DeleteOptions): Promise<void> {
  const { preconditions, propagationPolicy, gracePeriodSeconds, dryRun } = options;
  const { action, signal, name } = target;
  checkNumber(`Cannot ${action}`, "gracePeriodSeconds", gracePeriodSeconds, { integer: true });
  const body = { preconditions, propagationPolicy, gracePeriodSeconds, dryRun: dryRun ? ["All"] : undefined };
  const call = new Call(caller, {
    action,
    method: "DELETE",
    // The server reads the query only if there is no body, as after a proxy that drops the body of a DELETE.
    path: withQuery(target.path, { ...query, dryRun: dryRun ? "All" : undefined }),
    headers: { "content-type": "application/json" },
    body: encodeJson(action, { apiVersion: "v1", kind: "DeleteOptions", ...body }),
    signal,
    // Without a UID, a second delete could hit an object that was made after the first.
    repeat: preconditions?.uid ? "invited" : "throttled",
    storesNothing: dryRun,
  });
  if (dryRun) await call.object();
  else if (name !== undefined) await reportWrite(caller, "delete", target, call);
  else await reportWrite(caller, "deleteCollection", target, call);
}
