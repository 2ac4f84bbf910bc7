import { jsonEqual } from "../core/json.js";
import type { ObjectMeta } from "../core/object.js";
import type { Account, Grant } from "./grants.js";

/** An object to be applied. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta;
  readonly [field: string]: unknown;
}

interface Rule {
  readonly apiGroups: string[];
  readonly resources: string[];
  readonly resourceNames?: string[];
  readonly verbs: string[];
}

const apiGroup = "rbac.authorization.k8s.io";
const apiVersion = `${apiGroup}/v1`;

/** A ServiceAccount for each identity, with a role and a binding wherever it has grants. Order of input is ignored. */
export function rbacObjects(manager: Account, grants: readonly Grant[]): Manifest[] {
  const idOf = ({ namespace, name }: Account) => `${namespace}:${name}`;
  const accounts = grouped([manager, ...grants.map(({ account }) => account)], idOf).map(([first]) => first);
  const byRole = grouped(grants, ({ account, namespace = "" }) => `${idOf(account)} ${namespace}`);
  return [
    ...accounts.map(({ name, namespace }) => ({
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { name, namespace },
    })),
    ...byRole.flatMap((held) => {
      const [{ account, namespace }] = held;
      // Two installations of one operator must not overwrite each other's roles, nor one of Kubernetes' own.
      const name = [...new Set([manager, account].map(idOf))].join(":");
      const metadata = { name, ...(namespace && { namespace }) };
      const kind = namespace ? "Role" : "ClusterRole";
      const subjects = [{ kind: "ServiceAccount", name: account.name, namespace: account.namespace }];
      return [
        { apiVersion, kind, metadata, rules: rulesOf(held) },
        { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup, kind, name }, subjects },
      ];
    }),
  ];
}

/** Resources of one group that have the same verbs share a rule. */
function rulesOf(grants: readonly Grant[]): Rule[] {
  const rules: Rule[] = [];
  for (const same of grouped(grants, ({ group, resource, name = "" }) => `${group} ${resource} ${name}`)) {
    const [{ group, resource, name }] = same;
    const verbs = [...new Set(same.flatMap((grant) => grant.verbs))].sort();
    const rule = { apiGroups: [group], resources: [resource], ...(name && { resourceNames: [name] }), verbs };
    const twin = rules.find((other) => jsonEqual({ ...other, resources: rule.resources }, rule));
    if (twin) twin.resources.push(resource);
    else rules.push(rule);
  }
  return rules;
}

/** Sorted by key, in the same order under any locale. */
function grouped<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) groups.set(keyOf(item), [item, ...(groups.get(keyOf(item)) ?? [])]);
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, group]) => group);
}
