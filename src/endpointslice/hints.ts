import type { Endpoint } from "../kinds/index.js";
import { olderTopologyAnnotation, topologyModeAnnotation } from "./names.js";
import type { StoredService } from "./options.js";
import type { Bin } from "./pack.js";

const preferences = new Set<string | undefined>(["PreferClose", "PreferSameZone", "PreferSameNode"]);

/** Whether hints follow the zones' CPU. That overrides `trafficDistribution`. */
export function isAuto({ metadata: { annotations } }: StoredService): boolean {
  const mode = annotations?.[olderTopologyAnnotation] ?? annotations?.[topologyModeAnnotation];
  return mode === "Auto" || mode === "auto";
}

export function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready === true;
}

/** Points each ready endpoint at its own zone or Node. Without a known preference it removes all hints. */
export function hintByPreference(bins: readonly Bin[], preference: string | undefined): void {
  for (const bin of bins) {
    bin.endpoints = bin.endpoints.map((endpoint) => {
      if (!preferences.has(preference) || !isReady(endpoint)) return withHints(endpoint, undefined);
      const node = preference === "PreferSameNode" ? endpoint.nodeName : undefined;
      return withHints(endpoint, endpoint.zone, node);
    });
  }
}

export function withHints(endpoint: Endpoint, zone: string | undefined, node?: string): Endpoint {
  if (!zone && !node && !endpoint.hints) return endpoint;
  const { hints, ...bare } = endpoint;
  if (!zone && !node) return bare;
  return {
    ...bare,
    hints: { ...(zone && { forZones: [{ name: zone }] }), ...(node && { forNodes: [{ name: node }] }) },
  };
}

export function hasSameHints(one: Endpoint, other: Endpoint | undefined): boolean {
  return one.hints === other?.hints || describeHints(one) === describeHints(other);
}

function describeHints(endpoint: Endpoint | undefined): string {
  const { forZones = [], forNodes = [] } = endpoint?.hints ?? {};
  return [forZones, forNodes].map((hints) => hints.map(({ name }) => name).join()).join(" ");
}
