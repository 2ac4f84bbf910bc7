import { UsageError } from "../../core/errors.js";
import type { Ref } from "../../core/object.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import type { DeclaredKind } from "../triggers/declared-kind.js";

/** An ignored `subresource` would send a write elsewhere, and ignored `labels` would widen a read or a prune. */
export function checkCall(call: string, options: CallOptions, others: readonly string[] = []): void {
  checkOptions(call, options, [...others, "signal"]);
  options.signal?.throwIfAborted();
}

export function askedRef(entries: readonly DeclaredKind[], name: string | Ref): Ref {
  const asked = typeof name === "string" ? { name } : (name as Partial<Ref> | undefined);
  if (typeof asked?.name === "string") return { namespace: asked.namespace, name: asked.name };
  throw new UsageError(
    `Name the ${entries[0]?.kind.kind ?? "object"} with a string or { namespace, name }. An object's metadata will do.`,
  );
}
