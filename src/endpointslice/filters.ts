import { isDeepStrictEqual } from "node:util";
import type { Filter } from "../index.js";
import { isFinished, isServing } from "./endpoints.js";
import { capacityOf, zoneOf } from "./nodes.js";
import type { StoredNode, StoredPod } from "./options.js";

/** Passes the Pod changes that can show in a slice, given that addresses come from `status.podIPs`. */
export const podMatters: Filter<StoredPod> = ({ object, previous }) =>
  !isDeepStrictEqual(publishedPart(object), previous && publishedPart(previous));

/** Passes the Node changes that can show in a zone or a hint, and so hides heartbeats. */
export const nodeMatters: Filter<StoredNode> = ({ object, previous }) =>
  !previous || zoneOf(object) !== zoneOf(previous) || capacityOf(object) !== capacityOf(previous);

/** Ports, hostname and subdomain are left out because they cannot change. */
function publishedPart(pod: StoredPod): unknown[] | undefined {
  const { metadata, spec, status } = pod;
  if (isFinished(pod) || !status?.podIPs?.length) return undefined;
  return [
    isServing(pod),
    Boolean(metadata.deletionTimestamp),
    spec?.nodeName,
    status.podIPs,
    metadata.labels,
  ];
}
