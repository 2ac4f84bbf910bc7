// A chart's accounts and roles.
import { forSecureMetrics } from "../../../manager/grants.js";
import { type Manifest, rbacObjects } from "../../../manager/rbac.js";
import type { AnyResource } from "../../../resource/resource.js";
import { is, labelled, type Source } from "./parts.js";
import { any, optional, release, when } from "./template.js";

const apiVersion = "rbac.authorization.k8s.io/v1";

/** A role that has no namespace needs the release's in its name. */
const rolePrefix = `${release.namespace}:${release.name}`;

/** The objects of the plain YAML. A role holds the rules of each setting that needs it, under that setting. */
export function operatorRbac(source: Source): unknown[] {
  const { wide, narrow, expressions } = source;
  const { account } = wide.needs;
  const marks = wide.webhooks?.markGrants ?? [];
  const settings = [
    [is.wide, [...wide.grants, ...marks]],
    [is.narrow, [...narrow.grants, ...marks]],
    [is.selfIssued, wide.webhooks?.certificateGrants ?? []],
    [is.secure, wide.needs.options.metrics?.secure ? [] : forSecureMetrics(account)],
  ] as const;

  const uses = new Map<string, { object: Manifest; conditions: string[]; rules: unknown[] }>();
  for (const [condition, grants] of settings) {
    for (const object of rbacObjects(account, grants)) {
      const key = [object.kind, object.metadata.namespace, object.metadata.name].join(" ");
      const use = uses.get(key) ?? { object, conditions: [], rules: [] };
      uses.set(key, use);
      use.conditions.push(condition);
      use.rules.push(...((object.rules ?? []) as unknown[]).map((rule) => when(condition, rule)));
    }
  }

  return [...uses.values()].map(({ object, conditions, rules }) => {
    const { name, namespace } = object.metadata;
    if (object.kind === "ServiceAccount" && name === release.name) {
      const metadata = { name: release.serviceAccount, annotations: optional("serviceAccount.annotations") };
      return when(".Values.serviceAccount.create", labelled(object, metadata));
    }
    if (object.kind === "ServiceAccount") {
      // A controller's account may turn out to be the release's, and a release cannot hold one object twice.
      const differences = [
        `ne (${expressions.serviceAccount}) ${JSON.stringify(name)}`,
        ...(namespace === release.namespace
          ? []
          : [`ne ${expressions.namespace} ${JSON.stringify(namespace)}`]),
      ];
      return when(any(...differences), labelled(object));
    }
    const content = labelled({ ...apart(object), ...(rules.length > 0 && { rules }) });
    const isAlways = conditions.includes(is.wide) && conditions.includes(is.narrow);
    return isAlways ? content : when(any(...conditions), content);
  });
}

/** Binds the Pods' account. A watched namespace may turn out to be the release's, so its roles get names of their own. */
function apart(object: Manifest): Manifest {
  const { metadata, roleRef, subjects } = object;
  const isElsewhere = metadata.namespace !== undefined && metadata.namespace !== release.namespace;
  const name = isElsewhere ? `${metadata.name}:${metadata.namespace}` : metadata.name;
  const named = { ...object, metadata: { ...metadata, name } };
  if (!roleRef) return named;
  return {
    ...named,
    roleRef: { ...roleRef, name },
    subjects: (subjects as { name: string }[]).map((subject) =>
      subject.name === release.name ? { ...subject, name: release.serviceAccount } : subject,
    ),
  };
}

const reading = ["get", "list", "watch"];
const writing = [...reading, "create", "update", "patch", "delete", "deletecollection"];

/** Roles for the people who use the operator's kinds. Only an admin may write a status. */
export function userRoles(crds: readonly Manifest[]): unknown[] {
  return crds.flatMap((crd) => {
    const { group, names, scope } = crd.spec as ReturnType<AnyResource["crd"]>["spec"];
    const rule = (verbs: string[], ...suffixes: string[]) => ({
      apiGroups: [group],
      resources: suffixes.map((suffix) => names.plural + suffix),
      verbs,
    });
    const levels = [
      ["admin", "admin", [rule(writing, "", "/scale", "/status")]],
      ["editor", "edit", [rule(writing, "", "/scale"), rule(["get"], "/status")]],
      ["viewer", "view", [rule(reading, ""), rule(["get"], "/scale", "/status")]],
    ] as const;
    return levels.flatMap(([level, builtIn, rules]) => {
      const name = `${rolePrefix}:${crd.metadata.name}-${level}`;
      const labels = {
        [`rbac.authorization.k8s.io/aggregate-to-${builtIn}`]: when(
          ".Values.rbac.userRoles.aggregate",
          "true",
        ),
      };
      const clusterRole = labelled({ apiVersion, kind: "ClusterRole", metadata: { name, labels }, rules });
      const metadata = { name, namespace: release.namespace, labels: {} };
      const role = labelled({ apiVersion, kind: "Role", metadata, rules });
      const roles = scope === "Cluster" ? [clusterRole] : [when(is.wide, clusterRole), when(is.narrow, role)];
      return roles.map((each) => when(".Values.rbac.userRoles.enabled", each));
    });
  });
}

/** What a scraper must be bound to when the metrics are secure. */
export function metricsReader(): unknown {
  const metadata = { name: `${rolePrefix}:metrics-reader`, labels: {} };
  const rules = [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }];
  return when(is.secure, labelled({ apiVersion, kind: "ClusterRole", metadata, rules }));
}
