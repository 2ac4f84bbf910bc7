import { UsageError } from "../../core/errors.js";
import { defineKind, type Kind } from "../../core/kind.js";
import type { StringMap } from "../../core/object.js";
import { isResource } from "../../resource/define-resource.js";
import { describeSource, readManifests } from "../manifests.js";
import { crdWithOneVersion } from "./one-version.js";

/**
 * A resource from `defineResource`, a CustomResourceDefinition, or YAML that holds some: a path, a file URL, or a
 * text of several lines.
 */
export type CrdSource = { crd(): object } | { readonly spec: object } | string | URL;

export interface Definition {
  readonly metadata: { readonly name: string; readonly annotations?: StringMap | undefined };
  readonly spec: {
    readonly group: string;
    readonly names: { readonly kind: string };
    readonly conversion?: { readonly strategy: string };
    readonly versions: readonly { readonly name: string; readonly served: boolean }[];
  };
  readonly status?: {
    readonly conditions?:
      readonly { type: string; status: string; message?: string; lastTransitionTime?: string }[] | null;
  };
}

export const Crd = defineKind<Definition>({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
  scope: "Cluster",
});

export function isCrd({ kind }: Pick<Kind, "kind">): boolean {
  return kind === Crd.kind;
}

/** A file's other objects are passed over, as a project's release often has its CRDs among them. */
export async function readCrds(sources: readonly CrdSource[]): Promise<Definition[]> {
  const read = async (source: CrdSource) => {
    if (typeof source !== "string" && !(source instanceof URL)) return [source];
    const crds = (await readManifests("crds", source)).filter(isCrd);
    if (crds.length > 0) return crds;
    throw new UsageError(
      `crds: ${describeSource(source)} holds no CRD. Apply other objects with a sandbox's load().`,
    );
  };
  return (await Promise.all(sources.map(read))).flat().map(definitionOf);
}

export function definitionOf(source: object): Definition {
  if (isResource(source) && source.convert) return crdWithOneVersion(source) as Definition;
  const candidate = source as { crd?: unknown } | null | undefined;
  const object: unknown = typeof candidate?.crd === "function" ? (source as { crd(): object }).crd() : source;
  const { kind = Crd.kind, metadata, spec } = (object ?? {}) as Partial<Definition> & { kind?: string };
  if (kind === Crd.kind && metadata?.name && spec?.versions) return object as Definition;
  throw new UsageError(
    "Expected a CustomResourceDefinition with metadata.name and spec.versions, a resource from defineResource, or a file.",
  );
}
