import { UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import type { Caller } from "../caller.js";
import { locate, type Target } from "../verbs/target.js";

export const Pod: Kind = { apiVersion: "v1", kind: "Pod", plural: "pods", scope: "Namespaced" };

/** The Pod that a method of the client addresses. `verb` completes "Cannot …" in its errors, as "attach to" does. */
export async function locatePod(
  caller: Caller,
  { method, verb }: { method: string; verb: string },
  ref: Ref | string,
  { container, signal }: { container?: unknown; signal?: AbortSignal | undefined },
): Promise<Target> {
  if (container !== undefined && (typeof container !== "string" || container === "")) {
    throw new UsageError(`client.${method}: container must be a container's name.`);
  }
  return locate(caller, verb, Pod, "object", { ...refForClient(method, ref), signal });
}
