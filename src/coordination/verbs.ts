/** What leader election needs on `leases.coordination.k8s.io` in its namespace. */
export const electionVerbs: readonly string[] = ["get", "create", "update"];

/** What sharding needs on `leases.coordination.k8s.io` in its namespace. */
export const shardingVerbs: readonly string[] = ["get", "list", "watch", "create", "update", "delete"];
