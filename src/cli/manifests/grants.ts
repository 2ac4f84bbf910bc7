// What an operator may ask of the API server, read from its declarations.
import type { Namespaces } from "../../cache/informer.js";
import type { Declaration } from "../../controller/declaration.js";
import type { Definition } from "../../controller/definition.js";
import { electionVerbs, shardingVerbs } from "../../coordination/verbs.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { describeKind, groupOf, type Kind } from "../../core/kind.js";
import type { Permission } from "../../core/permissions.js";
import { EventsEvent, Lease, Namespace, ServiceAccount } from "../../kinds/index.js";
import type { ManagerOptions } from "../../manager/options.js";

export interface Account {
  readonly namespace: string;
  readonly name: string;
}

/** Verbs on one resource, for one account. With no namespace they hold across the cluster. */
export interface Grant {
  readonly account: Account;
  readonly namespace: string | undefined;
  readonly group: string;
  readonly resource: string;
  readonly name?: string | undefined;
  readonly verbs: readonly string[];
}

export interface Watch {
  readonly kind: Kind;
  readonly where: Namespaces | undefined;
}

export interface Needs {
  /** The manager's own identity. */
  readonly account: Account;
  readonly options: ManagerOptions;
  readonly definitions: readonly Definition[];
  /** The informers that `setup` opens, those of handler chains among them. */
  readonly watches: readonly Watch[];
  /** The kinds of handler chains. */
  readonly handled: readonly Kind[];
  readonly permissions: readonly Permission[];
}

export function grantsFor(needs: Needs): Grant[] {
  const { account, options } = needs;
  const isShardedByNamespace = options.sharding?.by === "namespace" && options.namespace === undefined;
  return [
    ...needs.definitions.flatMap((definition) => forController(needs, definition)),
    ...needs.watches.flatMap(({ kind, where }) => forInformer(account, kind, where)),
    ...needs.handled.flatMap((kind) => forEvents(account, kind, options.namespace)),
    ...needs.permissions.flatMap((each) => forPermission(account, each, options.namespace)),
    ...(isShardedByNamespace ? allow(account, Namespace, undefined, ["list", "watch"]) : []),
    ...forLeases(needs),
  ];
}

function forController({ account: manager, options }: Needs, definition: Definition): Grant[] {
  const { subject, related, permissions = [], serviceAccount } = definition;
  const own = typeof serviceAccount === "string" ? { name: serviceAccount } : serviceAccount;
  const account = own ? { name: own.name, namespace: own.namespace ?? manager.namespace } : manager;
  const where = ({ informer }: Declaration) => informer.namespace ?? options.namespace;
  const owned = related.filter(({ relation }) => relation === "owns");
  const onSubject = (verbs: string[], subresource?: string) =>
    allow(account, subject.kind, where(subject), verbs, { subresource });

  return [
    // Informers are shared, so they run as the manager whoever declared them.
    ...[subject, ...related].flatMap((entry) => forInformer(manager, entry.kind, where(entry))),
    // A live get confirms an owner before its child is made again. Finalizers are patches.
    ...onSubject(["get", "patch", "update"]),
    ...(subject.kind.schema?.hasStatus === false ? [] : onSubject(["patch"], "status")),
    // OwnerReferencesPermissionEnforcement asks this of whoever sets blockOwnerDeletion.
    ...(owned.length > 0 ? onSubject(["update"], "finalizers") : []),
    // An apply that creates needs both create and patch. Children that no reference covers are listed live.
    ...owned.flatMap((entry) =>
      allow(account, entry.kind, where(entry), ["get", "list", "create", "update", "patch", "delete"]),
    ),
    ...forEvents(manager, subject.kind, where(subject)),
    ...permissions.flatMap((each) => forPermission(account, each, options.namespace)),
    ...(own
      ? allow(manager, ServiceAccount, account.namespace, ["create"], {
          subresource: "token",
          name: own.name,
        })
      : []),
    ...(own?.create ? allow(manager, ServiceAccount, account.namespace, ["create"]) : []),
  ];
}

function forInformer(account: Account, kind: Kind, where: Namespaces | undefined): Grant[] {
  const followsLabels = isRecord(where) && kind.scope !== "Cluster";
  return [
    ...allow(account, kind, where, ["list", "watch"]),
    ...(followsLabels ? allow(account, Namespace, undefined, ["list", "watch"]) : []),
  ];
}

/** Events about cluster-scoped objects go to the default namespace. */
function forEvents(account: Account, about: Kind, where: Namespaces | undefined): Grant[] {
  return allow(account, EventsEvent, about.scope === "Cluster" ? "default" : where, ["create", "patch"]);
}

export function forPermission(
  account: Account,
  permission: Permission,
  where: Namespaces | undefined,
): Grant[] {
  const { verbs, resourceNames = [undefined] } = permission;
  const grants =
    "resource" in permission
      ? allow(account, permission.resource, where, verbs, { subresource: permission.subresource })
      : (namesIn(where) ?? [undefined]).flatMap((namespace) =>
          permission.apiGroups.flatMap((group) =>
            permission.resources.map((resource) => ({ account, namespace, group, resource, verbs })),
          ),
        );
  return grants.flatMap((grant) => resourceNames.map((name) => ({ ...grant, name })));
}

function forLeases({ account, options: { leaderElection, sharding } }: Needs): Grant[] {
  const grants = sharding
    ? allow(account, Lease, sharding.namespace ?? account.namespace, shardingVerbs)
    : [];
  if (!leaderElection) return grants;
  const { name, namespace = account.namespace } = leaderElection;
  // RBAC cannot limit a create to a name.
  const limit = (verb: string) => (verb === "create" ? {} : { name });
  return [
    ...grants,
    ...electionVerbs.flatMap((verb) => allow(account, Lease, namespace, [verb], limit(verb))),
  ];
}

function allow(
  account: Account,
  kind: Kind,
  where: Namespaces | undefined,
  verbs: readonly string[],
  { subresource, name }: { subresource?: string | undefined; name?: string } = {},
): Grant[] {
  const namespaces = kind.scope === "Cluster" ? undefined : namesIn(where);
  const missing = kind.plural ? namespaces && !kind.scope && "scope" : "plural";
  if (missing) {
    throw new UsageError(
      `Cannot write RBAC for ${describeKind(kind)}, whose ${missing} is not known. Give defineKind its plural and ` +
        `scope, which "kubectl api-resources" shows, or generate the kind with "keelson types".`,
    );
  }
  const resource = [kind.plural, subresource].filter(Boolean).join("/");
  const group = groupOf(kind);
  return (namespaces ?? [undefined]).map((namespace) => ({
    account,
    namespace,
    group,
    resource,
    name,
    verbs,
  }));
}

/** Namespaces that are chosen by label cannot be known in advance, and count as all. */
function namesIn(where: Namespaces | undefined): string[] | undefined {
  return typeof where === "string" ? [where] : where && !("labels" in where) ? [...where] : undefined;
}
