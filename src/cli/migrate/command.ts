/*
 * `keelson migrate`. A server stores an object in the CRD's storage version only when the object is written, and
 * refuses to drop a version that `status.storedVersions` still lists. The steps are:
 *
 *   1. Wait until every API server writes the new version.
 *   2. Write each object once, and move its managed fields to that version.
 *   3. Move the owner references that name an old version.
 *   4. Trim `storedVersions`.
 *
 * Nothing records progress. Each write is complete in itself and step 4 comes last, so a second run simply starts again.
 */
import { Client } from "../../client/client.js";
import { pause, systemClock } from "../../core/clock.js";
import { toError, UsageError } from "../../core/errors.js";
import { silence } from "../../core/logger.js";
import { untilTerminated } from "../../manager/signals.js";
import { counted } from "../counted.js";
import { say } from "../exit.js";
import type { ClusterFlags } from "../flags.js";
import { loadOperator, type Operator } from "../operator/operator.js";
import { configFor } from "../operator/settings.js";
import { Migration } from "./migration.js";
import { rewriteObjects } from "./objects.js";
import { repairReferences } from "./references.js";
import { type Job } from "./sweep.js";
import { fieldManager } from "./write.js";

/** How long other API servers get to see a changed CRD. Kubernetes allows them as long for a new one. */
const peersMs = 5000;

export async function migrate(module: string | undefined, flags: ClusterFlags): Promise<void> {
  const operator = await loadOperator(module, undefined);
  if (operator.resources.length === 0)
    throw new UsageError(
      "The module exports no resource, so there is nothing to migrate. Export your resources.",
    );
  const config = await configFor(flags);
  say(`Migrating on ${config.server}.`);
  // The server would warn of every deprecated kind that is searched for owner references.
  await using client = new Client({ config, fieldManager, logger: silence });
  const termination = untilTerminated(undefined);
  try {
    await migrateAll({ client, stop: termination.signal }, operator);
  } catch (cause) {
    if (!termination.signal.aborted) throw cause;
    throw new UsageError("The migration was interrupted. Run it again to finish it.", { cause });
  } finally {
    termination.abort();
  }
}

async function migrateAll(job: Job, operator: Operator): Promise<void> {
  // Every CRD is checked before anything is written.
  const found = await Promise.all(operator.resources.map((resource) => Migration.open(job, resource)));
  const migrations = found.filter((each) => each !== undefined);
  if (migrations.length === 0)
    throw new UsageError("The cluster has none of the module's CRDs. Check --kubeconfig and --context.");

  const rewriting = migrations.filter(({ formerVersions }) => formerVersions.length > 0);
  if (rewriting.length > 0) {
    say("Waiting until every API server uses the stored version.");
    for (const migration of rewriting) await migration.untilInUse(job);
    await pause(systemClock, peersMs, job.stop);
  }
  for (const migration of migrations) await rewriteObjects(job, migration);
  await repairReferences(job, migrations, operator.parts);

  for (const migration of migrations) {
    job.stop.throwIfAborted();
    if (migration.failures === 0)
      await migration.trim(job).catch((error: unknown) => migration.fail(toError(error).message));
    process.stdout.write(`${resultOf(migration)}\n`);
  }
  if (migrations.some(({ failures }) => failures > 0))
    throw new UsageError("The migration is not finished. Correct what is named above, and run it again.");
}

function resultOf({ name, version, objects, references, failures }: Migration): string {
  const work = `Rewrote ${counted(objects, "object")}, and the owner references of ${references}.`;
  return failures === 0
    ? `${name} is stored only as ${version}. ${work}`
    : `${name} is not finished, after ${counted(failures, "failure")}. ${work}`;
}
