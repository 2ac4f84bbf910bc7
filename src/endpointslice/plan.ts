import type { EndpointSlice } from "../kinds/index.js";
import { familiesOf } from "./addresses.js";
import { hintByCapacity } from "./auto-hints.js";
import { type Group, wantedEndpoints } from "./endpoints.js";
import { hasSameHints, hintByPreference, isAuto } from "./hints.js";
import { hasExactly, isManaged, isOwned, labelsFor, metadataFor } from "./metadata.js";
import { zoneShares } from "./nodes.js";
import { checkPlanOptions, type PlanOptions, type StoredSlice } from "./options.js";
import { type Bin, pack } from "./pack.js";
import { portsKey } from "./ports.js";

/** The writes that bring a Service's slices up to date. Send them in this order. */
export interface Plan {
  /** The slices to create. */
  readonly create: EndpointSlice[];
  /** The slices to update. Each carries the resource version that it was planned from. */
  readonly update: EndpointSlice[];
  /** The slices to delete. */
  readonly delete: StoredSlice[];
  /** A sentence for each Pod or address that had to be left out. */
  readonly warnings: string[];
  /** For each family of a Service in topology mode `Auto`, why it gets no hints, if it gets none. */
  readonly autoHints: { readonly addressType: string; readonly problem: string | undefined }[];
}

const defaultEndpointsPerSlice = 100;

/**
 * Works out the fewest writes that publish a Service's Pods. It does no I/O and changes none of its inputs.
 *
 * An endpoint is `serving` while its Pod is Ready. It is `ready` if it is also not `terminating`, and always under
 * `publishNotReadyAddresses`. It has its Node's zone, and a hostname if the Pod's subdomain is the Service's name. A
 * named target port is looked up in each Pod's containers and then its sidecars, and Pods that resolve it differently
 * go in different slices.
 *
 * Each IP family has its own slices, or one empty slice if it has no endpoints. The slices' labels mirror the
 * Service's. New endpoints go into slices that are being written anyway, then into one that has room for them all, and
 * otherwise into new ones. A slice that would be deleted is reused. A Service that is being deleted gets updates, but
 * no new slices.
 *
 * Hints follow `trafficDistribution`, which may be `PreferClose`, `PreferSameZone` or `PreferSameNode`. The annotation
 * `service.kubernetes.io/topology-mode: Auto` overrides that, and divides the endpoints among the zones by their CPU.
 */
export function planEndpointSlices(options: PlanOptions): Plan {
  checkPlanOptions(options);
  const { service } = options;
  const plan: Plan = { create: [], update: [], delete: [], warnings: [], autoHints: [] };
  if (service.spec?.type === "ExternalName") return plan;

  const { groups, warnings } = wantedEndpoints(options);
  const managed = options.slices.filter((slice) => isManaged(slice, options));
  const kept = new Set<StoredSlice | undefined>();
  for (const addressType of familiesOf(service)) {
    const slices = managed.filter((slice) => slice.addressType === addressType && isOwned(slice, service));
    const bins = binsFor(groups[addressType], slices, options);
    if (isAuto(service))
      plan.autoHints.push({ addressType, problem: hintByCapacity(bins, zoneShares(options.nodes)) });
    else hintByPreference(bins, service.spec?.trafficDistribution);

    for (const { stored } of bins) kept.add(stored);
    for (const { stored, ports, endpoints } of bins.filter(needsWrite)) {
      const slice = { metadata: metadataFor(stored, options), addressType, ports, endpoints };
      if (stored) plan.update.push(slice);
      // A new slice of a Service that is being deleted would race with the garbage collector.
      else if (!service.metadata.deletionTimestamp) plan.create.push(slice);
    }
  }
  return { ...plan, delete: managed.filter((slice) => !kept.has(slice)), warnings };
}

function binsFor(
  groups: ReadonlyMap<string, Group>,
  slices: readonly StoredSlice[],
  options: PlanOptions,
): Bin[] {
  const labels = labelsFor(options);
  const packing = {
    most: options.maxEndpointsPerSlice ?? defaultEndpointsPerSlice,
    needsLabels: (slice: StoredSlice) => !hasExactly(labels, slice),
  };
  const byPorts = new Map<string, StoredSlice[]>([...groups.keys()].map((key) => [key, []]));
  for (const slice of slices) byPorts.get(portsKey(slice.ports))?.push(slice);
  const bins = [...groups].flatMap(([key, group]) => pack(group, byPorts.get(key) ?? [], packing));

  // An empty slice tells readers that there are no endpoints, rather than that none are known yet.
  if (bins.length === 0) {
    const stored = slices.find(
      (slice) => !slice.endpoints?.length && !slice.ports?.length && !packing.needsLabels(slice),
    );
    bins.push({ stored, ports: [], endpoints: [], isChanged: !stored });
  }

  // Rewriting a slice that would be deleted saves a write.
  const inUse = new Set(bins.map(({ stored }) => stored));
  const spare = slices.filter((slice) => !inUse.has(slice));
  for (const bin of bins) bin.stored ??= spare.shift();
  return bins;
}

function needsWrite({ stored, endpoints, isChanged }: Bin): boolean {
  return isChanged || endpoints.some((endpoint, at) => !hasSameHints(endpoint, stored?.endpoints?.[at]));
}
