// A plan acts as its user at home, and as the operator's account in a member. So a denial has a remedy for each.
import { ForbiddenError, messageOf } from "../../core/errors.js";

/** Whether RBAC refused a request. A quota or a policy, which would also refuse the operator, has the same code. */
export function isDenied(error: unknown): error is ForbiddenError {
  return error instanceof ForbiddenError && /\bUser ".*" cannot /.test(error.status.message ?? "");
}

/**
 * An error's message for a plan. A denial's own advice is meant for a running operator, so it is replaced. The remedy
 * comes first, as a long message is clipped. `member` is the one that was asked, if it was not home.
 */
export function planMessageOf(error: Error, member?: string): string {
  if (!isDenied(error)) return messageOf(error);
  const remedy = member
    ? `Apply this build's "keelson manifests --member" in ${member}, and plan again.`
    : "Plan as a user who has this permission.";
  return `${remedy} The server said: ${error.status.message ?? ""}`;
}
