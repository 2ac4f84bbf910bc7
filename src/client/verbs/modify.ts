import { backoffMs, pause } from "../../core/clock.js";
import { ConflictError, UsageError } from "../../core/errors.js";
import { draft, isRecord, mergePatchBetween, type JsonObject } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { checkFunction, checkOptions } from "../../core/options.js";
import type { Caller } from "../caller.js";
import { holdsRoundedInteger } from "../encoding/encode.js";
import type { WriteOptions } from "../options.js";
import { fetchObject, hasMetadata } from "./reads.js";
import { scopeOf } from "../call/scope.js";
import { locate, rethrow, toRef } from "./target.js";
import { patch, writeObject, writeOptionNames } from "./writes.js";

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
  checkOptions("client.modify", options, writeOptionNames);
  checkFunction("client.modify", "its third argument", change);
  const target = await locate(caller, "modify", kind, "object", { ...options, ...toRef("modify", ref) });

  for (let attempt = 1; ; attempt++) {
    const live = await fetchObject(caller, target).catch((error: unknown) => rethrow(caller, target, error));
    const { name, namespace, resourceVersion } = live.metadata as KubeObject["metadata"];
    const edited = draft(live);
    const returned = await change(edited as never);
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

    const conditional = (body: JsonObject) => ({
      ...body,
      metadata: { ...(isRecord(body.metadata) ? body.metadata : {}), resourceVersion },
    });
    try {
      // Sending only the difference leaves the server's digits where ours are rounded.
      return await (holdsRoundedInteger(live)
        ? patch(caller, kind, { namespace, name }, { merge: conditional(difference) }, options)
        : writeObject(caller, "update", kind, conditional(edited), options));
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt === maxAttempts) throw error;
    }
    const wait = scopeOf(caller, options.signal);
    await pause(caller.clock, backoffMs(caller.clock, conflictBackoff, attempt), wait.signal);
    wait.release();
  }
}
