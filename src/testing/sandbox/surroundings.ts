// What a sandbox puts around each life of its operator: an identity, and the members of its fleet.
import type { CustomSource } from "../../cluster/sources/options.js";
import type { Config } from "../../config/config.js";
import type { Instruments } from "../../core/instruments.js";
import type { StringMap } from "../../core/object.js";
import type { CrdSource } from "../control-plane/crd-sources.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import type { ClusterSite } from "./site.js";

/** Who the operator acts as, in place of the administrator. */
export interface OperatorIdentity {
  readonly user: string;
  readonly instruments: Instruments;
}

export function actingAs(config: Config, identity: OperatorIdentity | undefined): Config {
  return identity ? { ...config, user: { ...config.user, impersonate: { user: identity.user } } } : config;
}

/**
 * The options of one cluster in a sandbox's `members`.
 *
 * A member without a `cluster` is a second namespace on the sandbox's control plane. That namespace has another name
 * on the server, and the member's relay translates between the two names. So the namespace, and every object with its
 * name in its own, is separate in each member. CRDs, other namespaces and other cluster-scoped objects are shared, and
 * `kube-system` has the same UID everywhere. The real name shows inside a service account's token, in what a webhook
 * receives, and through the sandbox's `cluster.client`. If the operator depends on any of that, give each member a
 * `cluster`, and start those once for a file.
 *
 * A member is unreachable during its relay's `blackHole`, and during a fault without `when` or `times` that fails or
 * holds every request. The sandbox shortens the probe's waits, and leaves the controllers' timers alone.
 */
export interface SandboxMemberOptions {
  /** What `ctx.clusters` selects by. Default: none. */
  readonly labels?: StringMap | undefined;
  /** A control plane for this member. Default: the sandbox's, where the member has only its namespace to itself. */
  readonly cluster?: Cluster | undefined;
  /** The only CRDs to install there. Default: the sandbox's `crds`, and the resources that controllers use in members. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** `false` keeps it out of the fleet until its `join`. Default: true. */
  readonly joined?: boolean | undefined;
}

/** A member cluster of a sandbox, as its operator is to find it. */
export interface MemberSite extends ClusterSite {
  readonly name: string;
  readonly options: SandboxMemberOptions;
  readonly account: OperatorIdentity | undefined;
  labels: StringMap;
  isJoined: boolean;
}

/** One operator's view of the list of members. */
export interface Feed {
  readonly source: CustomSource;
  /** Whether its fleet has taken every change so far. */
  readonly isCurrent: () => boolean;
}

export interface SandboxFleet {
  readonly sites: readonly MemberSite[];
  feed(): Feed;
}
