import type { Permission } from "../../controller/definition.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { checkKind } from "../../core/kind.js";
import { checkOptions } from "../../core/options.js";

/** An RBAC rule, for kinds that are known only at run time. */
export interface Rule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly resourceNames?: readonly string[] | undefined;
  readonly verbs: readonly string[];
}

export type OperatorPermission = Permission | Rule;

export function checkPermissions(list: unknown): asserts list is readonly OperatorPermission[] {
  const where = "The module's permissions";
  if (!Array.isArray(list) || !list.every(isRecord)) {
    throw new UsageError(`${where} must be an array like [{ resource: Pod, verbs: ["get"] }].`);
  }
  for (const each of list) {
    const isForKind = "resource" in each;
    const lists = isForKind ? ["verbs"] : ["verbs", "apiGroups", "resources"];
    checkOptions(where, each, [...lists, ...(isForKind ? ["resource", "subresource"] : ["resourceNames"])]);
    if (isForKind) checkKind(where, each.resource);
    for (const field of each.resourceNames === undefined ? lists : [...lists, "resourceNames"]) {
      const values = each[field];
      // Only the core group has an empty name. An empty resource name would grant every name.
      const isValid = (value: unknown) =>
        typeof value === "string" && (value !== "" || field === "apiGroups");
      if (Array.isArray(values) && values.length > 0 && values.every(isValid)) continue;
      throw new UsageError(`${where}: ${field} must be an array of at least one name.`);
    }
  }
}
