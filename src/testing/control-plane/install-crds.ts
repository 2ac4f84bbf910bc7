import type { Client } from "../../client/client.js";
import { formatTime, pause, systemClock } from "../../core/clock.js";
import { KindNotServedError, UsageError } from "../../core/errors.js";
import { defineKind, type ObjectOf } from "../../core/kind.js";
import { Crd, type CrdSource, type Definition, readCrds } from "./crd-sources.js";
import { checkSameVersion, onlyVersionOf } from "./one-version.js";

const limitMs = 120_000;
const pollEveryMs = 50;

/**
 * Applies CRDs, and resolves once each is established and all its served versions are in discovery.
 * The result has a text for each that is new whenever its spec is.
 */
export async function installCrds(
  client: Client,
  sources: readonly CrdSource[],
  signal?: AbortSignal,
): Promise<string[]> {
  const definitions = await readCrds(sources);
  const install = async (definition: Definition) => {
    const converting = await convertingForm(client, definition, definitions, signal);
    const options = { fieldManager: "keelson-testing", force: true, signal };
    const { metadata } = converting ?? (await client.apply(Crd, definition, options));
    const deadline = systemClock.now() + limitMs;
    while (!(await isServed(client, converting ?? definition, signal))) {
      if (systemClock.now() > deadline) {
        throw new Error(`The CRD ${definition.metadata.name} was not served within ${limitMs / 1000} s.`);
      }
      await pause(systemClock, pollEveryMs, signal);
    }
    await backdate(client, definition, signal);
    return `${metadata.uid}/${metadata.generation ?? 0}`;
  };
  return Promise.all(definitions.map(install));
}

/** The installed CRD, if it has its converter and `definition` is only the form with one version, which must not replace it. */
async function convertingForm(
  client: Client,
  definition: Definition,
  all: readonly Definition[],
  signal: AbortSignal | undefined,
): Promise<ObjectOf<typeof Crd> | undefined> {
  if (onlyVersionOf(definition) === undefined) return undefined;
  const { name } = definition.metadata;
  const installed = await client.get(Crd, name, { signal });
  if (installed?.spec.conversion?.strategy === "Webhook") return installed;
  checkSameVersion([
    ...all.filter(({ metadata }) => metadata.name === name),
    ...(installed ? [installed] : []),
  ]);
  return undefined;
}

async function isServed(
  client: Client,
  { metadata, spec }: Definition,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  const conditions = (await client.get(Crd, metadata.name, { signal }))?.status?.conditions ?? [];
  const clash = conditions.find(({ type, status }) => type === "NamesAccepted" && status === "False");
  if (clash)
    throw new UsageError(
      `The CRD ${metadata.name} cannot be served: ${clash.message ?? "its names are taken"}.`,
    );
  if (!conditions.some(({ type, status }) => type === "Established" && status === "True")) return false;
  try {
    for (const { name } of spec.versions.filter((version) => version.served)) {
      const kind = defineKind({ apiVersion: `${spec.group}/${name}`, kind: spec.names.kind });
      await client.discovery.resolve(kind, { fresh: true, signal });
    }
    return true;
  } catch (error) {
    if (error instanceof KindNotServedError) return false;
    throw error;
  }
}

/**
 * For 5 s after a CRD is established the server holds each create for 2 s, so that its peers can catch up.
 * This one has no peers.
 */
async function backdate(
  client: Client,
  { metadata }: Definition,
  signal: AbortSignal | undefined,
): Promise<void> {
  await client.modify(
    Crd,
    metadata.name,
    (draft) => {
      const established = draft.status?.conditions?.find(({ type }) => type === "Established");
      const createdAt = Date.parse(draft.metadata.creationTimestamp ?? "");
      if (established) established.lastTransitionTime = formatTime(new Date(createdAt - 3_600_000));
    },
    { subresource: "status", signal },
  );
}
