import type { Endpoint } from "../kinds/index.js";
import { type Group, identityOf, isSameState } from "./endpoints.js";
import type { StoredSlice } from "./options.js";
import type { Ports } from "./ports.js";

/** What one slice should hold. */
export interface Bin {
  /** Absent for a new one. */
  stored: StoredSlice | undefined;
  readonly ports: Ports;
  endpoints: Endpoint[];
  /** Whether it must be written whatever its hints, so that adding to it costs nothing more. */
  isChanged: boolean;
}

interface Packing {
  readonly most: number;
  readonly needsLabels: (slice: StoredSlice) => boolean;
}

/**
 * Spreads a group over its slices so that few are written, since each write goes to every Node. Nothing is
 * rebalanced. A slice that ends up with no endpoints gets no bin.
 */
export function pack(group: Group, slices: readonly StoredSlice[], { most, needsLabels }: Packing): Bin[] {
  const { ports } = group;
  const unplaced = new Map(group.endpoints);
  const bins = slices
    .map((stored): Bin => {
      const { endpoints, isChanged } = refresh(stored.endpoints ?? [], unplaced);
      return { stored, ports, endpoints, isChanged: isChanged || needsLabels(stored) };
    })
    .filter(({ endpoints }) => endpoints.length > 0);

  const rest = [...unplaced.values()];
  const fullestFirst = bins.toSorted((a, b) => b.endpoints.length - a.endpoints.length);
  const fill = (bin: Bin) => {
    bin.endpoints.push(...rest.splice(0, Math.max(0, most - bin.endpoints.length)));
    bin.isChanged = true;
  };
  for (const bin of fullestFirst) if (bin.isChanged) fill(bin);

  // One new slice is one write, where topping up several old ones would be several.
  while (rest.length > 0) {
    const tightest = fullestFirst.find(({ endpoints }) => endpoints.length + rest.length <= most);
    const bin = tightest ?? { stored: undefined, ports, endpoints: [], isChanged: true };
    if (!tightest) bins.push(bin);
    fill(bin);
  }
  return bins;
}

/** Takes the endpoints that a slice holds already out of `unplaced`. Unchanged ones keep their hints. */
function refresh(held: readonly Endpoint[], unplaced: Map<string, Endpoint>) {
  const endpoints: Endpoint[] = [];
  let isChanged = false;
  for (const endpoint of held) {
    const identity = identityOf(endpoint);
    const wanted = unplaced.get(identity);
    unplaced.delete(identity);
    const isCurrent = wanted !== undefined && isSameState(endpoint, wanted);
    if (wanted) endpoints.push(isCurrent ? endpoint : wanted);
    if (!isCurrent) isChanged = true;
  }
  return { endpoints, isChanged };
}
