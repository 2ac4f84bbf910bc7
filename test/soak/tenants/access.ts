// The operator's permissions. It may list namespaces and hold its Lease, and each tenant grants it the rest.
import { ClusterRole, ClusterRoleBinding, Namespace, RoleBinding, ServiceAccount } from "keelson/kinds";
import { Gadget, tenantLabels } from "./operator.js";

const reading = ["get", "list", "watch"];
const roles = {
  namespaces: [{ apiGroups: [""], resources: ["namespaces"], verbs: reading }],
  leases: [{ apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["get", "create", "update"] }],
  tenant: [
    { apiGroups: ["soak.example.com"], resources: ["gadgets"], verbs: reading },
    { apiGroups: ["soak.example.com"], resources: ["gadgets/status"], verbs: ["patch", "update"] },
    { apiGroups: [""], resources: ["configmaps", "secrets"], verbs: reading },
    { apiGroups: ["", "events.k8s.io"], resources: ["events"], verbs: ["create", "patch"] },
  ],
};

const binding = (role, namespace) => ({
  metadata: { name: "soak", namespace },
  roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: `soak-${role}` },
  subjects: [{ kind: "ServiceAccount", namespace: "default", name: "soak" }],
});

export async function createAccount(client) {
  await client.create(ServiceAccount, { metadata: { name: "soak" } });
  for (const [name, rules] of Object.entries(roles))
    await client.create(ClusterRole, { metadata: { name: `soak-${name}` }, rules });
  await client.create(ClusterRoleBinding, binding("namespaces"));
  await client.create(RoleBinding, binding("leases", "default"));
}

export const grant = (client, namespace) => client.create(RoleBinding, binding("tenant", namespace));
export const revoke = (client, namespace) => client.delete(RoleBinding, { namespace, name: "soak" });

/** Makes a tenant's namespace. It gets its label last, so that the operator is never refused there by accident. */
export async function createTenant(client, namespace) {
  await client.create(Namespace, { metadata: { name: namespace } });
  await grant(client, namespace);
  await client.patch(Namespace, namespace, { merge: { metadata: { labels: tenantLabels } } });
}

/** Describes each of a tenant's Gadgets whose present value the operator has not reported. */
export async function unserved(client, namespace, labels) {
  return (await client.list(Gadget, { namespace, labels }))
    .filter(({ spec, status }) => status?.value !== spec.value || status.conditions?.length > 0)
    .map(({ metadata }) => `${namespace}/${metadata.name} is not served`);
}
