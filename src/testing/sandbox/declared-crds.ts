import { createHash } from "node:crypto";
import type { Client } from "../../client/client.js";
import { Controller } from "../../controller/define/definition.js";
import type { Loop } from "../../controller/loop/loop.js";
import { describeKind, groupOf, type Kind } from "../../core/kind.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { type CrdSource, definitionOf, isCrd } from "../control-plane/crd-sources.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import type { Journal } from "./journal.js";
import type { Operator } from "./operator.js";
import type { SandboxOptions } from "./options.js";
import { unlessUnserved } from "./settle.js";

/** On a CRD that a sandbox installed unasked: the digest of its definition. */
const digestAnnotation = "keelson.dev/sandbox-digest";

/** Installs the CRDs that a sandbox was given, and then those that its controllers declare, at home and in each member. */
export async function installCrdsFor(
  operator: Operator,
  home: Cluster,
  { crds = [], signal }: SandboxOptions,
): Promise<void> {
  const install = async (cluster: Cluster, sources: readonly CrdSource[]) => {
    if (sources.length > 0) await cluster.install(sources, { signal });
  };
  await install(home, crds);
  await install(home, await declaredCrds(home.client, operator, "home"));
  for (const { cluster, options } of operator.members) {
    await install(cluster, options.crds ?? (options.cluster ? crds : []));
    if (!options.crds) await install(cluster, await declaredCrds(cluster.client, operator, "fleet"));
  }
}

/**
 * The CRDs of the controllers' own resources that are missing in a place, or that an earlier sandbox installed in another form,
 * as happens when a runner in watch mode keeps the cluster. A form that the test installed itself is left alone.
 */
async function declaredCrds(
  client: Client,
  { additions }: Operator,
  place: "home" | "fleet",
): Promise<CrdSource[]> {
  const resources = additions
    .filter((addition) => addition instanceof Controller)
    .flatMap(({ definition: { runsIn = "home", subject, related, away } }) =>
      runsIn === place ? [subject, ...related] : away,
    )
    // Whether an optional kind is there is the test's choice.
    .filter(({ isOptional }) => !isOptional)
    .map(({ kind }) => kind)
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
  const digest = createHash("sha256").update(JSON.stringify(crd)).digest("hex");
  const annotations = { ...crd.metadata.annotations, [digestAnnotation]: digest };
  return { ...crd, metadata: { ...crd.metadata, annotations } };
}
