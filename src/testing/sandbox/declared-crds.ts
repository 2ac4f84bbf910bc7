import { createHash } from "node:crypto";
import type { Client } from "../../client/client.js";
import { Controller } from "../../controller/definition.js";
import type { Loop } from "../../controller/loop/loop.js";
import { describeKind, groupOf, type Kind } from "../../core/kind.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { type CrdSource, definitionOf, isCrd } from "../control-plane/crd-sources.js";
import type { Journal } from "./journal.js";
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

/** The kinds that hold up the start, once nothing is left that could install them. */
export function missingKinds({ manager, isStarted }: Operator, journal: Journal): string[] {
  const unsynced = manager.cache.watchStates.filter(({ isSynced }) => !isSynced);
  const missing = [...new Set(unsynced.map(({ selection }) => describeKind(selection.kind)))];
  const areAllMissing = unsynced.every(({ health }) => health.state === "missing");
  const isAtRest = ({ tenures, informers, queue: { stats } }: Loop) =>
    tenures.size > 0
      ? stats.fresh + stats.background + stats.running.size === 0
      : informers.some(({ selection }) => missing.includes(describeKind(selection.kind)));
  const hasWrittenCrd = [...journal.strays.values()].some(({ kind }) => isCrd(kind));
  return !isStarted && !hasWrittenCrd && areAllMissing && manager.loops.every(isAtRest) ? missing : [];
}

function stamp(resource: object) {
  const crd = definitionOf(resource);
  const digest = createHash("sha256").update(JSON.stringify(crd.spec)).digest("hex");
  const annotations = { ...crd.metadata.annotations, [digestAnnotation]: digest };
  return { ...crd, metadata: { ...crd.metadata, annotations } };
}
