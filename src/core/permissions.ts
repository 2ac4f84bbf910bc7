import { UsageError } from "./errors.js";
import { isRecord } from "./json.js";
import { checkKind, type Kind } from "./kind.js";
import { checkOptions } from "./options.js";

interface Access {
  /** The verbs to grant, such as `get` or `delete`. */
  readonly verbs: readonly string[];
  /** Grants access only to the objects with these names. Default: all. */
  readonly resourceNames?: readonly string[] | undefined;
}

/** A permission on a kind, as `{ resource, subresource?, verbs, resourceNames? }`. */
interface KindPermission extends Access {
  /** The kind. Access is granted in the watched namespaces, or across the cluster if the kind is cluster-scoped. */
  readonly resource: Kind;
  /** With `resource`, a subresource such as `log` or `scale`. Default: the object itself. */
  readonly subresource?: string | undefined;
}

/** A permission as an RBAC rule, `{ apiGroups, resources, verbs, resourceNames? }`. */
interface RulePermission extends Access {
  /** In place of `resource`, the rule's groups. The core group is `""`. */
  readonly apiGroups: readonly string[];
  /**
   * With `apiGroups`, plurals such as `pods` or `pods/log`, or `*`. If the watched namespaces are named, no
   * cluster-scoped kind is covered.
   */
  readonly resources: readonly string[];
}

/** Access for `keelson manifests` to grant: to a kind, or as an RBAC rule for kinds known only at run time. */
export type Permission = KindPermission | RulePermission;

/** RBAC stores any text, and a rule with `GET` or `apps/v1` then grants nothing. An empty name would grant all. */
const lists = {
  verbs: { pattern: /^[^\s,A-Z]+$/, example: '["get", "list"]' },
  apiGroups: { pattern: /^[^\s,/]*$/, example: '["apps"], or [""] for the core group' },
  resources: { pattern: /^[^\s,A-Z]+$/, example: '["pods", "pods/log"]' },
  resourceNames: { pattern: /./, example: '["settings"]' },
};

export function checkPermissions(owner: string, list: unknown): asserts list is readonly Permission[] {
  if (!Array.isArray(list) || !list.every(isRecord)) {
    throw new UsageError(`${owner}: permissions must be an array like [{ resource: Pod, verbs: ["get"] }].`);
  }
  for (const [at, permission] of list.entries()) {
    const where = `${owner}, permissions[${at}]`;
    const checkList = (field: keyof typeof lists) => {
      const [values, { pattern, example }] = [permission[field], lists[field]];
      const fits = (value: unknown) => typeof value === "string" && pattern.test(value);
      if (Array.isArray(values) && values.length > 0 && values.every(fits)) return;
      throw new UsageError(`${where}: ${field} must list at least one name, like ${example}.`);
    };
    if ("apiGroups" in permission || "resources" in permission) {
      checkOptions(where, permission, ["apiGroups", "resources", "verbs", "resourceNames"]);
      checkList("apiGroups");
      checkList("resources");
    } else {
      checkOptions(where, permission, ["resource", "subresource", "verbs", "resourceNames"]);
      checkKind(`${where}.resource`, permission.resource);
      checkSubresource(where, permission.subresource);
    }
    checkList("verbs");
    if (permission.resourceNames !== undefined) checkList("resourceNames");
  }
}

/** An empty one would grant the verbs on the object itself. */
function checkSubresource(where: string, name: unknown): void {
  if (name === undefined || (typeof name === "string" && /^[a-z][a-z0-9-]*$/.test(name))) return;
  throw new UsageError(`${where}: subresource must be one name, like "log".`);
}
