import type { Endpoint, PodCondition } from "../kinds/index.js";
import { canonicalAddress, type Family, familyOf, podIPs } from "./addresses.js";
import { zoneOf } from "./nodes.js";
import type { PlanOptions, StoredPod, StoredService } from "./options.js";
import { type Ports, portsKey, portsOf } from "./ports.js";

/** Endpoints that can share a slice, by identity. */
export interface Group {
  readonly ports: Ports;
  readonly endpoints: Map<string, Endpoint>;
}

interface Wanted {
  /** For each family, the groups by their ports. */
  readonly groups: Record<Family, Map<string, Group>>;
  readonly warnings: string[];
}

export function readyCondition({ status }: StoredPod): PodCondition | undefined {
  return status?.conditions?.find(({ type }) => type === "Ready");
}

export function isServing(pod: StoredPod): boolean {
  return readyCondition(pod)?.status === "True";
}

export function isFinished({ status }: StoredPod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

/** The endpoints that a Service should have, as yet without hints. No Pod's trouble holds up another. */
export function wantedEndpoints(options: PlanOptions): Wanted {
  const { service, pods } = options;
  const nodes = new Map(options.nodes.map((node) => [node.metadata.name, node]));
  const wanted: Wanted = { groups: { IPv4: new Map(), IPv6: new Map() }, warnings: [] };

  for (const pod of pods) {
    if (isFinished(pod)) continue;
    const warn = (problem: string) => wanted.warnings.push(`Pod ${pod.metadata.name} ${problem}`);
    const addresses = addressesOf(pod, options, warn);
    if (addresses.length === 0) continue;
    const nodeName = pod.spec?.nodeName ?? "";
    const node = nodes.get(nodeName);
    if (!node && !service.spec?.publishNotReadyAddresses) {
      warn(nodeName ? `is left out until its Node ${nodeName} exists` : "is left out until it has a Node");
      continue;
    }

    const ports = portsOf(service, pod);
    const key = portsKey(ports);
    for (const [family, groups] of Object.entries(wanted.groups)) {
      const ofFamily = addresses.filter((address) => familyOf(address) === family);
      if (ofFamily.length === 0) continue;
      const endpoint = endpointOf(service, pod, ofFamily, node && zoneOf(node));
      const group = groups.get(key) ?? { ports, endpoints: new Map<string, Endpoint>() };
      groups.set(key, group);
      group.endpoints.set(identityOf(endpoint), endpoint);
    }
  }
  return wanted;
}

/** An endpoint that differs in anything else is the same one, changed, and stays in its slice. */
export function identityOf({ addresses, hostname = "", targetRef }: Endpoint): string {
  return `${targetRef?.namespace ?? ""}/${targetRef?.name ?? ""} ${hostname} ${addresses.toSorted().join()}`;
}

/** Compares two endpoints of one identity, hints aside. */
export function isSameState(one: Endpoint, other: Endpoint): boolean {
  return (
    one.conditions?.ready === other.conditions?.ready &&
    one.conditions?.serving === other.conditions?.serving &&
    one.conditions?.terminating === other.conditions?.terminating &&
    one.nodeName === other.nodeName &&
    one.zone === other.zone &&
    one.targetRef?.kind === other.targetRef?.kind &&
    one.targetRef?.uid === other.targetRef?.uid
  );
}

function addressesOf(
  pod: StoredPod,
  { service, addresses = podIPs }: PlanOptions,
  warn: (problem: string) => void,
): string[] {
  try {
    const usable = new Set<string>();
    for (const text of addresses(pod, service)) {
      const address = canonicalAddress(text.trim());
      if (address) usable.add(address);
      else warn(`has the address ${JSON.stringify(text.slice(0, 64))}, which no endpoint may have`);
    }
    return [...usable];
  } catch (error) {
    warn(`is left out, as its addresses cannot be read: ${String(error)}`);
    return [];
  }
}

function endpointOf(
  service: StoredService,
  pod: StoredPod,
  addresses: readonly string[],
  zone: string | undefined,
): Endpoint {
  const { namespace, name, uid, deletionTimestamp } = pod.metadata;
  const { nodeName, hostname, subdomain } = pod.spec ?? {};
  const serving = isServing(pod);
  const terminating = Boolean(deletionTimestamp);
  const ready = Boolean(service.spec?.publishNotReadyAddresses) || (serving && !terminating);
  return {
    addresses,
    conditions: { ready, serving, terminating },
    targetRef: { kind: "Pod", namespace, name, uid },
    ...(nodeName && { nodeName }),
    ...(zone && { zone }),
    ...(hostname && subdomain === service.metadata.name && { hostname }),
  };
}
