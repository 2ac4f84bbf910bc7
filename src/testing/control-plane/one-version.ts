/*
 * The CRD that a test gets for a resource with conversion functions.
 *
 * A converter serves a whole cluster and must outlive every object, so no single test can bring one. Without it, the
 * server would take an object of another version and drop every field that moved. So the CRD has just one version,
 * until a webhook server registers the converter and with it the real CRD.
 */
import { UsageError } from "../../core/errors.js";
import type { AnyResource } from "../../resource/resource.js";

interface Versioned {
  readonly metadata: {
    readonly name: string;
    readonly annotations?: Readonly<Record<string, string>> | undefined;
  };
}

/** On such a CRD: the version that it has. */
const annotation = "keelson.dev/only-version";

/** The resource's CRD, with only the version that this kind is at. */
export function crdWithOneVersion(resource: AnyResource): object {
  const crd = resource.crd({ conversionWebhook: {} });
  const { conversion, versions, ...spec } = crd.spec;
  const name = resource.apiVersion.slice(spec.group.length + 1);
  return {
    ...crd,
    metadata: { ...crd.metadata, annotations: { ...crd.metadata.annotations, [annotation]: name } },
    spec: {
      ...spec,
      versions: versions.flatMap((each) => (each.name === name ? { ...each, storage: true } : [])),
    },
  };
}

/** The version of a CRD from `crdWithOneVersion`, and `undefined` for any other CRD. */
export function onlyVersionOf({ metadata }: Versioned): string | undefined {
  return metadata.annotations?.[annotation];
}

/** Throws if these forms of one CRD each have another version. */
export function checkSameVersion(forms: readonly Versioned[]): void {
  const versions = [...new Set(forms.flatMap((form) => onlyVersionOf(form) ?? []))].sort();
  if (versions.length < 2) return;
  throw new UsageError(
    `To serve ${versions.join(" and ")} of ${forms[0]?.metadata.name ?? ""} in one cluster, it needs its converter. ` +
      "Run defineConverter({ for }) in a webhookServer where the cluster is started, and register() that.",
  );
}
