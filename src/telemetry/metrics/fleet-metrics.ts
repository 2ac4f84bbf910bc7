import type { Member } from "../../cluster/member.js";
import { cachedCountOf, failingWatchesOf, membersOf, memberStates, stateOfMember } from "../members.js";
import type { Runtime } from "../runtime.js";
import type { Families, Sample } from "./families.js";

/** Each cluster gets three series, which go when it leaves. One that this replica has no use for gets none. */
export function fleetMetrics(families: Families, runtime: Runtime): void {
  const fleet = runtime.fleet?.();
  if (!fleet) return;
  families.sampled("keelson_fleet_listed", "1 once every source has listed its clusters.", [], () => [
    [{}, Number(fleet.knows())],
  ]);
  families.sampled("keelson_clusters", "Clusters of the fleet, by state.", ["state"], () => [
    ...memberStates.map((state): Sample => [{ state }, 0]),
    ...membersOf(runtime).map((member): Sample => [{ state: stateOfMember(member) }, 1]),
  ]);
  const byCluster = (name: string, help: string, valueOf: (member: Member) => number) =>
    families.sampled(name, help, ["cluster"], () =>
      membersOf(runtime)
        .filter(({ link, config }) => link ?? !config)
        .map((member) => [{ cluster: member.id }, valueOf(member)]),
    );
  byCluster("keelson_cluster_up", "1 while the cluster answers.", ({ link }) =>
    Number(link?.health === "healthy"),
  );
  byCluster(
    "keelson_cluster_failing_watches",
    "Watches there that fail, or whose kind is not served.",
    (member) => failingWatchesOf(member).length,
  );
  byCluster("keelson_cluster_cache_objects", "Objects cached from the cluster.", cachedCountOf);
}
