import type { DiscoveryEndpointPort } from "../kinds/index.js";
import type { StoredPod, StoredService } from "./options.js";

export type Ports = readonly DiscoveryEndpointPort[];

/** The Service's ports as one Pod serves them. A name that the Pod lacks is left out. */
export function portsOf(service: StoredService, pod: StoredPod): Ports {
  const ports: DiscoveryEndpointPort[] = [];
  for (const servicePort of service.spec?.ports ?? []) {
    const { name = "", protocol = "TCP", appProtocol, targetPort = servicePort.port } = servicePort;
    const port = typeof targetPort === "number" ? targetPort : namedPort(pod, targetPort, protocol);
    if (port !== undefined) ports.push({ name, protocol, port, ...(appProtocol && { appProtocol }) });
  }
  return ports;
}

/** Equal for equal sets of ports, in any order. */
export function portsKey(ports: Ports | null | undefined): string {
  return (ports ?? [])
    .map(({ name, protocol, port, appProtocol }) => [name, protocol, port, appProtocol].join(" "))
    .sort()
    .join();
}

function namedPort({ spec }: StoredPod, name: string, protocol: string): number | undefined {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
  for (const { ports } of [...(spec?.containers ?? []), ...sidecars]) {
    const found = ports?.find((port) => port.name === name && (port.protocol ?? "TCP") === protocol);
    if (found) return found.containerPort;
  }
  return undefined;
}
