// What an operator may ask of the API server, read from its declarations.
import type { Namespaces } from "../cache/informer.js";
import { sourceNeeds } from "../cluster/sources/options.js";
import { ownsAny } from "../controller/define/away.js";
import type { Declaration } from "../controller/define/declaration.js";
import type { Definition } from "../controller/define/definition.js";
import { electionVerbs, shardingVerbs } from "../coordination/verbs.js";
import { UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { describeKind, groupOf, type Kind } from "../core/kind.js";
import type { Permission } from "../core/permissions.js";
import {
  EventsEvent,
  Lease,
  Namespace,
  ServiceAccount,
  SubjectAccessReview,
  TokenReview,
} from "../kinds/index.js";
import type { ManagerOptions } from "./options.js";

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

/** What the home cluster must allow. */
export function grantsFor(needs: Needs): Grant[] {
  const { account, options } = needs;
  return [
    ...needs.definitions.flatMap((definition) =>
      (definition.runsIn === "fleet" ? forAway : forController)(account, definition, options.namespace),
    ),
    ...needs.watches.flatMap(({ kind, where }) => forInformer(account, kind, where)),
    ...needs.handled.flatMap((kind) => forEvents(account, kind, options.namespace)),
    ...needs.permissions.flatMap((each) => forPermission(account, each, options.namespace)),
    ...forNamespaceShards(needs, options.namespace),
    ...forLeases(needs),
    ...forFleet(needs),
    ...(options.metrics?.secure ? forSecureMetrics(account) : []),
  ];
}

/** The questions that a manager asks about whoever scrapes it. */
export function forSecureMetrics(account: Account): Grant[] {
  return [TokenReview, SubjectAccessReview].flatMap((kind) => allow(account, kind, undefined, ["create"]));
}

/** What each member cluster must allow. All of it goes to `needs.account`, since a member has one kubeconfig. */
export function memberGrantsFor(needs: Needs): Grant[] {
  const { account, options, definitions } = needs;
  const watched = options.fleet?.namespace;
  return definitions.flatMap((definition) =>
    definition.runsIn === "fleet"
      ? [
          ...forController(account, definition, watched),
          ...(definition.singleton ? [] : forNamespaceShards(needs, watched)),
        ]
      : forAway(account, definition, watched),
  );
}

/** What a controller does in the cluster of its objects. */
function forController(manager: Account, definition: Definition, watched: Namespaces | undefined): Grant[] {
  const { subject, related, permissions = [], serviceAccount } = definition;
  const own = typeof serviceAccount === "string" ? { name: serviceAccount } : serviceAccount;
  const account = own ? { name: own.name, namespace: own.namespace ?? manager.namespace } : manager;
  const where = ({ informer }: Declaration) => informer.namespace ?? watched;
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
    ...owned.flatMap((entry) => forChildren(account, entry.kind, where(entry))),
    // A modify reads live in cleanup, and where a transform trims the cache.
    ...related
      .filter(({ isEdited }) => isEdited)
      .flatMap((entry) => [
        ...allow(account, entry.kind, where(entry), ["get", "patch"]),
        ...(entry.kind.schema?.hasStatus === false
          ? []
          : allow(account, entry.kind, where(entry), ["patch"], { subresource: "status" })),
      ]),
    ...forEvents(manager, subject.kind, where(subject)),
    ...permissions.flatMap((each) => forPermission(account, each, watched)),
    ...(own
      ? allow(manager, ServiceAccount, account.namespace, ["create"], {
          subresource: "token",
          name: own.name,
        })
      : []),
    ...(own?.create ? allow(manager, ServiceAccount, account.namespace, ["create"]) : []),
  ];
}

/** What a controller does in other clusters than that of its objects: its `fleet` in a member, or its `home` at home. */
function forAway(
  account: Account,
  { away, awayPermissions }: Definition,
  watched: Namespaces | undefined,
): Grant[] {
  return [
    ...away.flatMap(({ kind, relation, informer: { namespace = watched } }) => [
      ...forInformer(account, kind, namespace),
      ...(relation === "owns" ? forChildren(account, kind, namespace) : []),
    ]),
    ...awayPermissions.flatMap((each) => forPermission(account, each, watched)),
  ];
}

function forFleet({ account, options: { fleet }, definitions }: Needs): Grant[] {
  if (!fleet) return [];
  const ownsAnyAway = definitions.some(({ away }) => ownsAny(away));
  return [
    ...sourceNeeds(fleet).flatMap(({ kind, namespaces, verbs }) => allow(account, kind, namespaces, verbs)),
    // The UID of that namespace names the home cluster in the marks on children.
    ...(ownsAnyAway && !fleet.home
      ? allow(account, Namespace, undefined, ["get"], { name: "kube-system" })
      : []),
  ];
}

function forNamespaceShards({ account, options }: Needs, watched: Namespaces | undefined): Grant[] {
  const followsAll = options.sharding?.by === "namespace" && watched === undefined;
  return followsAll ? allow(account, Namespace, undefined, ["list", "watch"]) : [];
}

/** An apply that creates needs both create and patch. Children that no reference covers are listed live. */
function forChildren(account: Account, kind: Kind, where: Namespaces | undefined): Grant[] {
  return allow(account, kind, where, ["get", "list", "create", "update", "patch", "delete"]);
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
