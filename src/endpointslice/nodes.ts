import { controlPlaneLabels, zoneLabel } from "./names.js";
import type { StoredNode } from "./options.js";

/** The suffixes with which the server writes a quantity, apart from exponents. */
const scales = new Map<string, number>([
  ["n", 1e-9],
  ["u", 1e-6],
  ["m", 1e-3],
  ...["k", "M", "G", "T", "P", "E"].map((suffix, at) => [suffix, 1000 ** (at + 1)] as const),
  ...["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].map((suffix, at) => [suffix, 1024 ** (at + 1)] as const),
]);

export function zoneOf({ metadata }: StoredNode): string | undefined {
  return metadata.labels?.[zoneLabel] || undefined;
}

/** The thousandths of a CPU that a Node adds to its zone's share, or `undefined` if it does not count. */
export function capacityOf({ metadata, status }: StoredNode): number | undefined {
  if (controlPlaneLabels.some((label) => metadata.labels?.[label] !== undefined)) return undefined;
  if (status?.conditions?.find(({ type }) => type === "Ready")?.status !== "True") return undefined;
  const quantity = status.allocatable?.cpu ?? "0";
  const suffix = /[A-Za-z]*$/.exec(quantity)?.[0] ?? "";
  return Math.round(parseFloat(quantity) * (scales.get(suffix) ?? 1) * 1000);
}

/** Each zone's part of the cluster's CPU, or `undefined` if a Node that counts lacks its zone or its CPU. */
export function zoneShares(nodes: readonly StoredNode[]): Map<string, number> | undefined {
  const byZone = new Map<string, number>();
  let total = 0;
  for (const node of nodes) {
    const [zone, capacity] = [zoneOf(node), capacityOf(node)];
    if (capacity === undefined) continue;
    if (!zone || !capacity) return undefined;
    byZone.set(zone, (byZone.get(zone) ?? 0) + capacity);
    total += capacity;
  }
  // Sorted, so that ties between zones always break the same way.
  return new Map([...byZone.keys()].sort().map((zone) => [zone, (byZone.get(zone) ?? 0) / total]));
}
