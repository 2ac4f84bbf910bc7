import { defineKind } from "../../core/kind.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import { definitionOf, isCrd } from "../control-plane/crd-sources.js";
import { readManifests } from "../manifests.js";
import type { ClusterSite } from "./site.js";

/** Applies the objects of a file or a text in a site's namespace. CRDs among them come first. */
export async function loadManifests(
  { cluster, client }: ClusterSite,
  source: string | URL,
  options: CallOptions = {},
): Promise<void> {
  checkOptions("load", options, ["signal"]);
  const { signal } = options;
  const manifests = await readManifests("load", source);
  const crds = manifests.filter(isCrd).map(definitionOf);
  if (crds.length > 0) await cluster.install(crds, { signal });
  for (const manifest of manifests.filter((each) => !isCrd(each))) {
    const kind = defineKind({ apiVersion: manifest.apiVersion, kind: manifest.kind });
    const object = { ...manifest, metadata: { ...manifest.metadata, namespace: undefined } };
    if (object.metadata.name) await client.apply(kind, object, { force: true, signal });
    else await client.create(kind, object, { signal });
  }
}
