import { UsageError } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import { defineKind, type Kind, type Scope } from "../../core/kind.js";

/** One served version of a CRD. */
export interface ServedKind {
  readonly kind: Kind;
  readonly group: string;
  readonly version: string;
  readonly schema: JsonObject;
  readonly deprecated: boolean;
  /** Where it was read, for messages. */
  readonly source: string;
}

const recordOr = (value: unknown): JsonObject => (isRecord(value) ? value : {});

/** The kinds that a document serves, if it is a CRD or a list that holds some. */
export function servedKindsIn(document: unknown, source: string): ServedKind[] {
  return crdsIn(document).flatMap((crd) => servedKindsOf(crd, source));
}

function crdsIn(document: unknown): JsonObject[] {
  if (Array.isArray(document)) return document.flatMap(crdsIn);
  if (!isRecord(document)) return [];
  const { kind, items } = document;
  if (kind === "CustomResourceDefinition") return [document];
  if (typeof kind !== "string" || !kind.endsWith("List") || !Array.isArray(items)) return [];
  // The server leaves the kind out of a list's items.
  return kind === "CustomResourceDefinitionList" ? items.filter(isRecord) : items.flatMap(crdsIn);
}

function servedKindsOf(crd: JsonObject, source: string): ServedKind[] {
  const spec = recordOr(crd.spec);
  // A kustomize patch names a CRD without defining it.
  if (spec.group === undefined && spec.names === undefined) return [];
  const { name = "without a name" } = recordOr(crd.metadata);
  const refuse = (problem: string) => new UsageError(`${source}: the CRD ${JSON.stringify(name)} ${problem}`);
  const text = (value: unknown, field: string) => {
    if (typeof value === "string" && value !== "") return value;
    throw refuse(`needs text in ${field}.`);
  };

  const names = recordOr(spec.names);
  const group = text(spec.group, "spec.group");
  const shared = {
    kind: text(names.kind, "spec.names.kind"),
    plural: text(names.plural, "spec.names.plural"),
    scope: spec.scope as Scope | undefined,
  };
  // The old apiextensions.k8s.io/v1beta1 could give one version, and one schema for all.
  const versions = spec.versions ?? (spec.version === undefined ? [] : [{ name: spec.version }]);
  if (!Array.isArray(versions) || versions.length === 0) throw refuse("needs a list in spec.versions.");

  const served = versions.map(recordOr).filter((entry) => entry.served !== false);
  return served.map((entry) => {
    const version = text(entry.name, "the name of each of spec.versions");
    const schema = recordOr(entry.schema ?? spec.validation).openAPIV3Schema;
    let kind: Kind;
    try {
      kind = defineKind({ apiVersion: `${group}/${version}`, ...shared });
    } catch (error) {
      throw refuse(`is not valid: ${(error as Error).message.replace("defineKind: ", "")}`);
    }
    return {
      kind,
      group,
      version,
      schema: isRecord(schema) ? schema : { "x-kubernetes-preserve-unknown-fields": true },
      deprecated: entry.deprecated === true,
      source,
    };
  });
}
