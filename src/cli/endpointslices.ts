import { matchesLabels, parseLabels } from "../core/labels.js";
import { endpointSliceController } from "../endpointslice/index.js";
import { Manager } from "../manager/manager.js";
import type { ClusterFlags, PortFlags, ReplicaFlags, ScopeFlags } from "./flags.js";
import { configFor, managerOptionsFor } from "./operator/settings.js";

export interface EndpointSliceFlags extends ClusterFlags, ScopeFlags, ReplicaFlags, PortFlags {
  readonly managedBy: string;
  readonly name: string;
  readonly serves?: string | undefined;
  readonly maxEndpointsPerSlice?: number | undefined;
  readonly batchMs?: number | undefined;
  readonly workers?: number | undefined;
}

export async function endpointSliceManager(flags: EndpointSliceFlags): Promise<Manager> {
  const { name, managedBy, maxEndpointsPerSlice, batchMs, workers } = flags;
  const selector = parseLabels(flags.serves);
  const controller = endpointSliceController({
    managedBy,
    maxEndpointsPerSlice,
    batchMs,
    workers,
    serves: ({ metadata }) => matchesLabels(selector, metadata.labels),
  });
  const options = managerOptionsFor({ name, options: {} }, flags);
  return new Manager({ ...options, config: await configFor(flags) }).add(controller);
}
