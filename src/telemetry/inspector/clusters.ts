// What the inspector says of the clusters of a fleet.
import type { Member } from "../../cluster/member.js";
import { messageOf } from "../../core/errors.js";
import { isDiscreet, maskKubeconfigs } from "../mask-secrets.js";
import {
  cachedCountOf,
  failingWatchesOf,
  isTroubled,
  membersOf,
  memberStates,
  stateOfMember,
} from "../members.js";
import type { Runtime } from "../runtime.js";
import type { Clusters, ClusterView } from "./model.js";
import { namesOf } from "./watches.js";
import { shorten } from "./wording.js";

const mostShown = 50;
const longestError = 400;
const worstFirst = ["left", "unlisted", ...memberStates] as const;

/** The clusters with these ids, which need not be members: an owner's record keeps one that has left. */
export function clustersNamed(runtime: Runtime, ids: readonly string[]): Clusters {
  const fleet = runtime.fleet?.();
  const absence = fleet?.knows() === false ? "unlisted" : "left";
  const ranked = ids
    .map((id) => {
      const member = fleet?.get(id);
      return { id, member, state: member ? stateOfMember(member) : absence } as const;
    })
    .sort((a, b) => worstFirst.indexOf(a.state) - worstFirst.indexOf(b.state) || (a.id < b.id ? -1 : 1));
  const shown = ranked.slice(0, mostShown).map(({ id, member, state }): ClusterView => ({
    id: shorten(id, longestError),
    state,
    sinceMs:
      state === "unreachable" && member?.link ? runtime.env.clock.now() - member.link.since : undefined,
    objects: member ? cachedCountOf(member) : 0,
    error: member && isTroubled(state) ? shorten(troubleOf(member), longestError) : undefined,
  }));
  return { shown, more: ranked.length - shown.length };
}

/** Whether a cluster is the one that a user has named, by its id or by its name alone. No name fits them all. */
export function isCalled(id: string | undefined, given: string): boolean {
  return given === "" || id === given || id?.endsWith(`/${given}`) === true;
}

/** The members, among those with a name, whose objects may be missing from the caches. */
export function unseenClusters(runtime: Runtime, given: string): Clusters {
  const isUnseen = (state: string) => isTroubled(state) || state === "connecting";
  const unseen = membersOf(runtime).filter(
    (member) => isCalled(member.id, given) && isUnseen(stateOfMember(member)),
  );
  return clustersNamed(
    runtime,
    unseen.map(({ id }) => id),
  );
}

function troubleOf(member: Member): string {
  const { link, problem } = member;
  const mask = (error: Error | undefined) => (error ? maskKubeconfigs([member], messageOf(error)) : "");
  const failing = link?.error ? [] : failingWatchesOf(member);
  return [
    mask(link?.error),
    problem &&
      (isDiscreet(problem)
        ? mask(problem)
        : "Its source gave an error in place of a config. The log has it."),
    failing.length > 0 && `Cannot watch ${namesOf(failing)}. ${mask(failing[0]?.health.error)}`,
  ]
    .filter(Boolean)
    .join(" ");
}
