import { NotFoundError, toError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { Scope } from "../../core/kind.js";
import { unexpectedReply } from "../encoding/body.js";
import type { Sender } from "../call/sender.js";
import { groupVersionPath } from "../call/paths.js";
import { Call } from "../call/call.js";
import type { ServedResource } from "../shapes.js";

/** Everything that the server serves, in its order of preference, and the versions that could not be read. */
export interface Catalogue {
  readonly resources: readonly ServedResource[];
  readonly broken: readonly { readonly apiVersion: string; readonly error: Error }[];
}

interface LegacyResource {
  name: string;
  singularName?: string;
  kind: string;
  namespaced: boolean;
  verbs?: string[] | null;
  shortNames?: string[];
}

interface LegacyGroup {
  versions: { groupVersion: string }[];
  preferredVersion?: { groupVersion: string };
}

interface AggregatedResource {
  resource: string;
  singularResource?: string;
  responseKind?: { kind: string } | null;
  scope: Scope;
  verbs?: string[] | null;
  shortNames?: string[];
  subresources?: { subresource: string }[];
}

interface AggregatedGroup {
  metadata?: { name?: string };
  versions?: { version: string; freshness?: string; resources?: AggregatedResource[] }[];
}

const acceptAggregated = {
  accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json",
};

function fetchDocument(sender: Sender, action: string, path: string, headers?: typeof acceptAggregated) {
  return new Call(sender, {
    action,
    method: "GET",
    path,
    headers,
    signal: undefined,
    repeat: "lost",
  }).object();
}

/** One small request that no other group can break. A version that is not served has no resources. */
export async function fetchGroupVersion(sender: Sender, apiVersion: string): Promise<ServedResource[]> {
  const action = `discover the kinds of ${apiVersion}`;
  let document: JsonObject;
  try {
    document = await fetchDocument(sender, action, groupVersionPath(action, apiVersion));
  } catch (error) {
    // Every cluster has v1, so a 404 for that comes from a wrong URL.
    if (error instanceof NotFoundError && apiVersion !== "v1") return [];
    throw error;
  }
  if (typeof document.groupVersion !== "string") throw unexpectedReply(action);
  const all = (document.resources ?? []) as LegacyResource[];
  const served = all
    .filter(({ name }) => !name.includes("/"))
    .map(({ name, singularName, kind, namespaced, verbs, shortNames = [] }): ServedResource => ({
      apiVersion,
      kind,
      plural: name,
      singular: singularName ?? "",
      scope: namespaced ? "Namespaced" : "Cluster",
      subresources: all
        .filter((sub) => sub.name.startsWith(`${name}/`))
        .map((sub) => sub.name.slice(name.length + 1)),
      verbs: verbs ?? [],
      shortNames,
    }));
  return listableFirst(served);
}

/**
 * A kind may have several resources, and searches take the first. OpenShift names `processedtemplates`, which only
 * takes a POST and stores nothing, before `templates`.
 */
function listableFirst(resources: readonly ServedResource[]): ServedResource[] {
  const rank = ({ verbs }: ServedResource) => (verbs.includes("list") ? 0 : 1);
  return resources.toSorted((a, b) => rank(a) - rank(b));
}

export async function fetchCatalogue(sender: Sender): Promise<Catalogue> {
  const action = "discover the server's kinds";
  const roots = await Promise.all(
    ["/api", "/apis"].map(async (path) => {
      const root = await fetchDocument(sender, action, path, acceptAggregated);
      if (root.kind === "APIGroupDiscoveryList")
        return fromAggregated((root.items ?? []) as AggregatedGroup[]);
      if (root.kind !== "APIVersions" && root.kind !== "APIGroupList") throw unexpectedReply(action);
      return Promise.all(legacyVersions(root).map((apiVersion) => fromLegacy(sender, apiVersion)));
    }),
  );
  const parts = roots.flat();
  return { resources: parts.flatMap((part) => part.resources), broken: parts.flatMap((part) => part.broken) };
}

function legacyVersions(root: JsonObject): string[] {
  if (root.kind === "APIVersions") return root.versions as string[];
  return ((root.groups ?? []) as LegacyGroup[]).flatMap(({ versions, preferredVersion }) => [
    ...new Set([preferredVersion ?? [], versions].flat().map(({ groupVersion }) => groupVersion)),
  ]);
}

async function fromLegacy(sender: Sender, apiVersion: string): Promise<Catalogue> {
  try {
    return { resources: await fetchGroupVersion(sender, apiVersion), broken: [] };
  } catch (error) {
    return { resources: [], broken: [{ apiVersion, error: toError(error) }] };
  }
}

function fromAggregated(groups: readonly AggregatedGroup[]): Catalogue[] {
  return groups.flatMap(({ metadata, versions = [] }) =>
    versions.map(({ version, freshness, resources = [] }): Catalogue => {
      const apiVersion = metadata?.name ? `${metadata.name}/${version}` : version;
      if (freshness !== "Stale") {
        const served = resources.flatMap((resource) => toServed(apiVersion, resource));
        return { resources: listableFirst(served), broken: [] };
      }
      const error = new Error(`the API server cannot reach whatever serves ${apiVersion}`);
      return { resources: [], broken: [{ apiVersion, error }] };
    }),
  );
}

function toServed(apiVersion: string, resource: AggregatedResource): ServedResource[] {
  const { responseKind, singularResource = "", scope, verbs, shortNames = [], subresources = [] } = resource;
  // An entry without a kind is only a parent for subresources.
  if (!responseKind?.kind) return [];
  return [
    {
      apiVersion,
      kind: responseKind.kind,
      plural: resource.resource,
      singular: singularResource,
      scope,
      subresources: subresources.map(({ subresource }) => subresource),
      verbs: verbs ?? [],
      shortNames,
    },
  ];
}
