// The objects of `--file`, as the cluster would hold them. Each run sees them in place of the live ones.
import type { Client } from "../../client/client.js";
import type { Definition } from "../../controller/define/definition.js";
import { ApiError, UsageError } from "../../core/errors.js";
import { describeKind, groupKindOf, type Kind } from "../../core/kind.js";
import type { StoredMeta } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { type Manifest, readManifests } from "../../testing/manifests.js";
import { planMessageOf } from "./denials.js";
import { located } from "./dry-cluster.js";
import { DryRuns, type Fate, fetchWhole } from "./dry-runs.js";
import { merged } from "./patches.js";

export async function readEdits(files: readonly string[]): Promise<Manifest[]> {
  const manifests = (await Promise.all(files.map((file) => readManifests("--file", file)))).flat();
  const nameless = manifests.find(({ metadata }) => typeof metadata.name !== "string");
  if (nameless)
    throw new UsageError(`--file: a ${nameless.kind} has no metadata.name. Give each object a name.`);
  return manifests;
}

/** A run would not see an edit in another version than the one that its controller declares. */
export function checkVersions(edits: readonly Fate[], definitions: readonly Definition[]): void {
  const declared = definitions
    .flatMap(({ subject, related }) => [subject, ...related])
    .map(({ kind }) => kind);
  for (const { kind, ref } of edits) {
    const other = declared.find(
      (each) => groupKindOf(each) === groupKindOf(kind) && each.apiVersion !== kind.apiVersion,
    );
    if (!other || declared.some((each) => describeKind(each) === describeKind(kind))) continue;
    throw new UsageError(
      `--file: ${kind.kind} ${keyOf(ref)} is written as ${kind.apiVersion}, and the controllers read it as ${other.apiVersion}. Write it in that version.`,
    );
  }
}

/** The server fills in each object's defaults, and refuses what it would refuse from kubectl. */
export async function rehearseEdits(client: Client, manifests: readonly Manifest[]): Promise<Fate[]> {
  const runs = new DryRuns([]);
  for (const { status, metadata, ...content } of manifests) {
    const kind: Kind = { apiVersion: content.apiVersion, kind: content.kind };
    const { namespace, name = "", labels, annotations } = metadata;
    const ref = await located(client, kind, { namespace, name });
    const live = runs.fateOf(kind, ref)?.after ?? (await fetchWhole(client, kind, ref));
    // The file's content takes the place of the live object's. Others' labels, finalizers and status stay.
    const base = { ...content, status: live?.status, metadata: live?.metadata ?? (ref as StoredMeta) };
    const body = merged(base, {
      metadata: { labels: labels ?? undefined, annotations: annotations ?? undefined },
    });
    try {
      await runs.save(
        client,
        kind,
        ref,
        { verb: live ? "update" : "create", body },
        { fieldManager: "kubectl" },
      );
    } catch (error) {
      if (!(error instanceof ApiError) || error.code >= 500) throw error;
      throw new UsageError(`--file: the server would refuse ${kind.kind} ${keyOf(ref)}. ${reasonOf(error)}`);
    }
  }
  return runs.fates;
}

/** The client's advice about an unknown field is meant for a program, and not for whoever wrote a file. */
function reasonOf(error: ApiError): string {
  const unknown = error.status.message?.match(/unknown field "[^"]*"/g);
  return unknown
    ? `It has the ${unknown.join(" and the ")}. Correct the file, or install the CRD first if the field is new in this build.`
    : planMessageOf(error);
}
