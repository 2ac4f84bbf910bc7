import { type Labels, TerminalError, UsageError } from "../index.js";
import { Pod } from "../kinds/index.js";
import type { StoredPod } from "./options.js";
import type { SliceContext } from "./send.js";

/** Such a selector matches every Pod of the namespace, but for a Service it means none. */
export function requiresNothing(labels: Labels): boolean {
  if (typeof labels === "string") return labels.trim() === "";
  const isEmpty = (part: unknown) =>
    part == null || (typeof part === "object" && Object.keys(part).length === 0);
  return Object.values(labels).every(isEmpty);
}

/** A malformed selector comes from the Service, so only a change to that can help. */
export function podsMatching(labels: Labels, ctx: SliceContext): Promise<StoredPod[]> {
  return ctx.list(Pod, { labels }).catch((cause: unknown) => {
    throw cause instanceof UsageError ? new TerminalError(cause.message, { cause }) : cause;
  });
}
