import { backoffMs, pause } from "../../core/clock.js";
import { ConflictError, UsageError } from "../../core/errors.js";
import { draft, isRecord, mergePatchBetween, type JsonObject } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import { checkFunction } from "../../core/options.js";
import { checkCall } from "../call/check-call.js";
import type { Caller } from "../caller.js";
import { holdsRoundedInteger } from "../../core/json-encoding.js";
import type { WriteOptions } from "../options.js";
import { fetchObject, hasMetadata } from "./reads.js";
import { waitFor } from "../call/scope.js";
import { locate, rethrow } from "./target.js";
import { mergePatchType, submit, writeOptionNames } from "./writes.js";

const maxAttempts = 10;
const conflictBackoff = { firstMs: 10, maxMs: 500, jitter: 1 };

/** Reads an object live, lets `change` edit it, and writes it back. A conflict starts it again. */
export async function modify(
  caller: Caller,
  kind: Kind,
  ref: Ref | string,
  change: (object: never) => unknown,
  options: WriteOptions,
): Promise<JsonObject> {
  checkCall("client.modify", options, writeOptionNames);
  checkFunction("client.modify", "its third argument", change);
  const target = await locate(caller, "modify", kind, "object", {
    ...options,
    ...refForClient("modify", ref),
  });

  for (let attempt = 1; ; attempt++) {
    const live = await fetchObject(caller, target).catch((error: unknown) => rethrow(caller, target, error));
    const { name, namespace, resourceVersion } = live.metadata as KubeObject["metadata"];
    const edited = draft(live);
    const returned = await waitFor(caller, options.signal, () => Promise.resolve(change(edited as never)));
    const difference = mergePatchBetween(live, edited);
    if (!difference && returned !== edited && hasMetadata(returned)) {
      throw new UsageError(
        `Cannot ${target.action}: edit the object in place. A returned copy is not written.`,
      );
    }
    if (!difference) return live;
    if (!hasMetadata(edited) || edited.metadata.name !== name || edited.metadata.namespace !== namespace) {
      throw new UsageError(`Cannot ${target.action}: its name and namespace must stay as they are.`);
    }

    // Sending only the difference leaves the server's digits where ours are rounded.
    const [verb, content, contentType] = holdsRoundedInteger(live)
      ? (["patch", difference, mergePatchType] as const)
      : (["update", edited, "application/json"] as const);
    const metadata = { ...(isRecord(content.metadata) ? content.metadata : {}), resourceVersion };
    const body = { ...content, metadata };
    try {
      // After a 5xx the write may have happened. A second one would conflict with it, and `change` would apply twice.
      return await submit(caller, verb, target, { options, body, contentType, repeat: "throttled" });
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt === maxAttempts) throw error;
    }
    const delayMs = backoffMs(caller.clock, conflictBackoff, attempt);
    await waitFor(caller, options.signal, (signal) => pause(caller.clock, delayMs, signal));
  }
}
