import { isRecord } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { OutdatedCrds } from "./outdated-crds.js";
import { type KindFacts, type Save, type Target, targetIn } from "./view.js";

/**
 * Gives one run its objects with their declared defaults, and takes those out again of what the run writes back.
 * An installed CRD that is older than the code would refuse them as unknown fields.
 */
export class RunDefaults {
  readonly #crds: OutdatedCrds;
  /** The objects that lacked a default, as the server has them. */
  readonly #stored = new Map<string, KubeObject>();

  constructor(crds: OutdatedCrds) {
    this.#crds = crds;
  }

  fill(entry: KindFacts, object: KubeObject): KubeObject {
    const { kind, isPartial } = entry;
    if (!kind.schema || isPartial) return object;
    const filled = kind.schema.withDefaults(object);
    if (filled === object) {
      // The run may have set what the object lacked, and a write that restores the default must then be sent.
      if (this.#stored.size > 0) this.#stored.delete(keyFor(targetIn(entry, object.metadata)));
      return object;
    }
    this.#stored.set(keyFor(targetIn(entry, object.metadata)), object);
    if (!this.#crds.hasReported(kind)) this.#crds.report(kind, kind.schema.defaultsMissedByServer(object));
    return filled;
  }

  strip(operation: Save): Save {
    const { schema } = operation.target.entry.kind;
    const stored = schema && this.#stored.get(keyFor(operation.target));
    if (!stored) return operation;
    if (operation.verb !== "patch")
      return { ...operation, body: schema.withoutDefaults(operation.body, stored) };
    const { merge } = operation.patch as { merge?: unknown };
    if (!isRecord(merge)) return operation;
    return { ...operation, patch: { ...operation.patch, merge: schema.withoutDefaults(merge, stored) } };
  }
}

/** Each version of a kind has its own defaults. */
function keyFor({ entry, id }: Target): string {
  return `${entry.kind.apiVersion} ${id}`;
}
