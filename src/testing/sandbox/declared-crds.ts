import { createHash } from "node:crypto";
import type { Client } from "../../client/client.js";
import { Controller } from "../../controller/definition.js";
import { groupOf, type Kind } from "../../core/kind.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { type CrdSource, definitionOf } from "../control-plane/crd-sources.js";
import type { Operator } from "./operator.js";
import { unlessUnserved } from "./settle.js";

/** On a CRD that a sandbox installed unasked: the digest of its spec. */
const digestAnnotation = "keelson.dev/sandbox-digest";

/**
 * The CRDs of the controllers' own resources that are missing, or that an earlier sandbox installed in another form,
 * as happens when a runner in watch mode keeps the cluster. A form that the test installed itself is left alone.
 */
export async function declaredCrds(client: Client, { additions }: Operator): Promise<CrdSource[]> {
  const resources = additions
    .filter((addition) => addition instanceof Controller)
    .flatMap(({ definition }) => [definition.subject, ...definition.related].map(({ kind }) => kind))
    .filter((kind): kind is Kind & { crd(): object } => "crd" in kind);
  const due = [...new Set(resources)].map(async (resource) => {
    const served = await client.discovery.resolve(resource).catch(unlessUnserved(undefined));
    if (!served) return [stamp(resource)];
    const name = `${served.plural}.${groupOf(resource)}`;
    const installed = await client.get(CustomResourceDefinition, name, { metadataOnly: true });
    const digest = installed?.metadata.annotations?.[digestAnnotation];
    if (digest === undefined) return [];
    const crd = stamp(resource);
    return crd.metadata.annotations[digestAnnotation] === digest ? [] : [crd];
  });
  return (await Promise.all(due)).flat();
}

function stamp(resource: object) {
  const crd = definitionOf(resource);
  const digest = createHash("sha256").update(JSON.stringify(crd.spec)).digest("hex");
  const annotations = { ...crd.metadata.annotations, [digestAnnotation]: digest };
  return { ...crd, metadata: { ...crd.metadata, annotations } };
}
