// Stores each object of a CRD anew. The server encodes an object on every write, even one that changes nothing.
import type { Client } from "../../client/client.js";
import { toError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { Migration } from "./migration.js";
import { needsMoving, movedOwnership } from "./ownership.js";
import { isFatal, type Job, sweep, type Task, tasksFor } from "./sweep.js";
import { WouldChange, writeMetadata } from "./write.js";

export async function rewriteObjects(job: Job, migration: Migration): Promise<void> {
  const { resource, formerVersions } = migration;
  // Nothing tells in which version an object is stored, so all are written for as long as the CRD lists another.
  const taskFor = (listed: KubeObject) =>
    formerVersions.length > 0 || needsMoving(migration, listed)
      ? rewriting(job.client, migration, listed)
      : undefined;
  const tasks = await tasksFor(job, resource, taskFor).catch((error: unknown) => {
    if (job.stop.aborted || isFatal(error)) throw error;
    migration.fail(toError(error).message);
    return [];
  });
  await sweep(job, resource, `rewriting as ${migration.version}`, tasks);
}

function rewriting(
  client: Client,
  migration: Migration,
  { metadata: { namespace, name } }: KubeObject,
): Task {
  const write = async (object: KubeObject) => {
    const change = needsMoving(migration, object)
      ? { managedFields: await movedOwnership(migration, object) }
      : {};
    return writeMetadata(client, migration.resource, object, change);
  };
  return {
    ref: { namespace, name },
    fail: (message) => migration.fail(message),
    async attempt(object) {
      const written = await write(object).catch(async (error: unknown) =>
        write(await storeWithoutDefaults(client, migration, object, error)),
      );
      // The server makes the writer the owner of a default that it has filled in.
      if (needsMoving(migration, written)) await write(written);
      migration.objects++;
    },
  };
}

/**
 * Stores an object that lacks a default of the new version, and resolves to it as it then reads. Any other error is
 * thrown again. A plain write would fill the default in, which counts as a change of the spec. A write to the status
 * does not, nor does one in the version that the object is stored in, and after either the server fills it in on reading.
 */
async function storeWithoutDefaults(
  client: Client,
  migration: Migration,
  object: KubeObject,
  error: unknown,
): Promise<KubeObject> {
  if (!(error instanceof WouldChange)) throw error;
  const { resource, hasStatus, formerKind } = migration;
  const filled = (each: KubeObject) =>
    (resource.schema?.withDefaults(each) as { spec?: unknown } | undefined)?.spec;
  if (hasStatus) return writeMetadata(client, resource, object, {}, "status");
  // A missing default proves that the object is in the former version. Otherwise this write might lose a field.
  if (!formerKind || !filled(object) || !jsonEqual(filled(object), filled(error.outcome))) throw error;
  await writeMetadata(client, formerKind, object, {});
  const { namespace, name } = object.metadata;
  return (await client.get(resource, { namespace, name })) ?? object;
}
