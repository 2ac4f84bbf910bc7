// How the clusters of a fleet are doing. It is worked out when asked for, so an idle cluster costs telemetry nothing.
import type { Watch } from "../cache/cache.js";
import type { Fleet } from "../cluster/fleet.js";
import type { Member } from "../cluster/member.js";
import { clusterKinds, secretKind } from "../cluster/sources/kinds.js";
import { isRecord } from "../core/json.js";
import { groupKindOf } from "../core/kind.js";
import { formatLabels, type Labels, parseLabels } from "../core/labels.js";
import type { Runtime } from "./runtime.js";

/** Worst first. A `degraded` cluster answers but some watch there fails, and an `idle` one has no connection as nothing uses it. */
export const memberStates = [
  "unreachable",
  "misconfigured",
  "degraded",
  "connecting",
  "healthy",
  "idle",
] as const;
export type MemberState = (typeof memberStates)[number];

export function membersOf(runtime: Runtime): Member[] {
  return runtime.fleet?.()?.members ?? [];
}

export function stateOfMember(member: Member): MemberState {
  const { link, problem } = member;
  if (link?.health === "unreachable") return "unreachable";
  if (problem) return "misconfigured";
  if (!link) return "idle";
  return link.health === "healthy" && failingWatchesOf(member).length > 0 ? "degraded" : link.health;
}

export function isTroubled(state: string): boolean {
  return state === "unreachable" || state === "misconfigured" || state === "degraded";
}

/** Those of a kind that is not served count too. An optional kind has no watch while it is missing. */
export function failingWatchesOf({ link }: Member): Watch[] {
  const watches = link?.cache.watchStates ?? [];
  return watches.filter(({ health: { state } }) => state === "failing" || state === "missing");
}

export function cachedCountOf({ link }: Member): number {
  return (link?.cache.sharedInformers ?? []).reduce((sum, { store }) => sum + store.size, 0);
}

/** Whether a source opened a watch in the home cluster. Sources have descriptors of their own for their kinds. */
export function isOfSource(fleet: Fleet | undefined, { selection }: Pick<Watch, "selection">): boolean {
  if (!fleet) return false;
  if ([secretKind, ...clusterKinds].some((kind) => kind === selection.kind)) return true;
  const isChosenBy = (namespaces: unknown) =>
    isRecord(namespaces) &&
    formatLabels(parseLabels(namespaces.labels as Labels)) === (selection.request.labels ?? "");
  const { secrets, clusterApi } = fleet.options;
  return (
    groupKindOf(selection.kind) === "Namespace" &&
    [secrets?.namespace, clusterApi?.namespace].some(isChosenBy)
  );
}
