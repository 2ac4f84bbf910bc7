import { hintByPreference, isReady, withHints } from "./hints.js";
import type { Bin } from "./pack.js";

/** How many ready endpoints should serve a zone. */
interface Quota {
  readonly target: number;
  readonly most: number;
}

/** An endpoint may get a fifth more than its fair share of traffic. */
const toleratedLoad = 1.2;

/**
 * Gives each zone endpoints in proportion to its CPU. If that cannot be done safely, it removes all hints and
 * returns the reason.
 */
export function hintByCapacity(
  bins: readonly Bin[],
  shares: ReadonlyMap<string, number> | undefined,
): string | undefined {
  const ready = bins.flatMap(({ endpoints }) => endpoints.filter(isReady));
  const quotas = ready.every(({ zone }) => zone)
    ? quotasFor(ready.length, shares)
    : "a ready endpoint is on a Node without a zone";
  if (typeof quotas === "string") {
    hintByPreference(bins, undefined);
    return quotas;
  }

  const counts = new Map<string, number>();
  const open: Bin[] = [];
  for (const bin of bins) {
    const zones = bin.isChanged ? undefined : keptZones(bin, quotas, counts);
    if (zones) count(counts, zones);
    else open.push(bin);
    bin.endpoints = bin.endpoints.map((endpoint) =>
      withHints(endpoint, isReady(endpoint) ? endpoint.hints?.forZones?.[0]?.name : undefined),
    );
  }
  for (const { endpoints } of open) {
    count(
      counts,
      endpoints.filter(isReady).flatMap(({ zone }) => zone ?? []),
    );
  }

  const loans = loansBetween(quotas, counts);
  for (const bin of open) {
    bin.endpoints = bin.endpoints.map((endpoint) => {
      const zone = isReady(endpoint) ? endpoint.zone : undefined;
      return withHints(endpoint, zone && (loans.get(zone)?.pop() ?? zone));
    });
  }
  return undefined;
}

function quotasFor(
  total: number,
  shares: ReadonlyMap<string, number> | undefined,
): Map<string, Quota> | string {
  if (!shares) return "a ready Node lacks its zone or its allocatable CPU";
  if (shares.size < 2) return "ready Nodes are in fewer than two zones";
  if (shares.size > total) return "there are fewer ready endpoints than zones";
  // Multiplying by the reciprocal rounds as Kubernetes does, which decides the cases on the boundary.
  const leastFor = (share: number) => Math.ceil(share * total * (1 / toleratedLoad));
  const spare = [...shares.values()].reduce((left, share) => left - leastFor(share), total);
  if (spare < 0) return "there are too few ready endpoints to divide without overloading some";
  return new Map(
    [...shares].map(([zone, share]) => [
      zone,
      { target: Math.max(share * total, leastFor(share)), most: leastFor(share) + spare },
    ]),
  );
}

/** The zones that a slice's hints name, if every ready endpoint has one and no zone gets too many. */
function keptZones(
  { endpoints }: Bin,
  quotas: ReadonlyMap<string, Quota>,
  counts: ReadonlyMap<string, number>,
): string[] | undefined {
  const zones = endpoints.filter(isReady).map(({ hints }) => hints?.forZones?.[0]?.name ?? "");
  const after = new Map(counts);
  count(after, zones);
  return zones.every((zone) => (after.get(zone) ?? 0) <= (quotas.get(zone)?.most ?? 0)) ? zones : undefined;
}

/** For each zone with too many endpoints, the zone that each of its spare ones should serve. */
function loansBetween(
  quotas: ReadonlyMap<string, Quota>,
  counts: ReadonlyMap<string, number>,
): Map<string, string[]> {
  const zones = [...quotas].map(([name, { target }]) => ({
    name,
    surplus: (counts.get(name) ?? 0) - target,
    borrowers: [] as string[],
  }));
  for (;;) {
    const lender = zones.reduce((best, zone) => (zone.surplus > best.surplus ? zone : best));
    const borrower = zones.reduce((worst, zone) => (zone.surplus < worst.surplus ? zone : worst));
    const gaps = [lender.surplus, -borrower.surplus];
    if (Math.min(...gaps) < 0.5 || Math.max(...gaps) < 1) break;
    lender.borrowers.push(borrower.name);
    lender.surplus--;
    borrower.surplus++;
  }
  return new Map(zones.map(({ name, borrowers }) => [name, borrowers]));
}

function count(counts: Map<string, number>, zones: readonly string[]): void {
  for (const zone of zones) counts.set(zone, (counts.get(zone) ?? 0) + 1);
}
