/*
 * Moves owner references to the stored version. The garbage collector looks an owner up in the version that the
 * reference names, so once that is not served, it never deletes the child.
 *
 * A running controller does this for the children that it declares. Any kind can have a reference, though, and some
 * are written by other parties or by a release that owned other kinds. So every kind is searched.
 */
import type { Client } from "../../client/client.js";
import { FieldSet, keyStep, namedPath } from "../../controller/children/field-set.js";
import { Controller } from "../../controller/define/definition.js";
import { ForbiddenError, toError } from "../../core/errors.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject, ManagedFieldsEntry, OwnerReference } from "../../core/object.js";
import { counted } from "../counted.js";
import { say } from "../exit.js";
import type { Part } from "../operator/operator.js";
import type { Migration } from "./migration.js";
import { joined } from "./ownership.js";
import { isFatal, type Job, sweep, type Task, tasksFor } from "./sweep.js";
import { isOurs, writeMetadata } from "./write.js";

/** These are many, and expire by themselves. */
const skipped = ["Event", "Event.events.k8s.io"];

/** How many kinds a warning names. */
const mostNamed = 10;

export async function repairReferences(
  job: Job,
  migrations: readonly Migration[],
  parts: readonly Part[],
): Promise<void> {
  const kinds = await kindsToSearch(job, migrations);
  say(`Searching ${counted(kinds.length, "kind")} for owner references to an old version.`);
  const forbidden: string[] = [];
  for (const kind of kinds) {
    const taskFor = (listed: KubeObject) => repairing(job.client, kind, migrations, listed);
    const tasks = await tasksFor(job, kind, taskFor).catch((error: unknown) => {
      if (job.stop.aborted || isFatal(error)) throw error;
      // A kind that no controller owns rarely has such a reference, so it must not hold the migration up for ever.
      const owners = migrations.filter(({ resource }) => isOwned(parts, resource, kind));
      for (const owner of owners) owner.fail(toError(error).message);
      if (owners.length > 0) return [];
      if (error instanceof ForbiddenError) forbidden.push(groupKindOf(kind));
      else say(`warning: ${groupKindOf(kind)} was not searched. ${toError(error).message}`);
      return [];
    });
    await sweep(job, kind, "repairing owner references", tasks);
  }
  if (forbidden.length === 0) return;
  const more = forbidden.length > mostNamed ? ` and ${forbidden.length - mostNamed} more` : "";
  say(
    `warning: you may not list ${forbidden.slice(0, mostNamed).join(", ")}${more}, so those were not searched.`,
  );
}

/** Each kind once: ours at the stored version, and the others at the one that the server prefers. */
async function kindsToSearch({ client, stop }: Job, migrations: readonly Migration[]): Promise<Kind[]> {
  const { resources, broken } = await client.discovery.all({ signal: stop });
  for (const { apiVersion } of broken)
    say(`warning: ${apiVersion} does not answer, so its kinds were not searched.`);
  const writable = resources.filter(({ verbs }) => verbs.includes("list") && verbs.includes("patch"));
  const kinds = new Map<string, Kind>();
  for (const { apiVersion, kind, plural, scope } of [
    ...migrations.map(({ resource }) => resource),
    ...writable,
  ]) {
    const key = groupKindOf({ apiVersion, kind });
    if (!kinds.has(key) && !skipped.includes(key)) kinds.set(key, { apiVersion, kind, plural, scope });
  }
  return [...kinds.values()];
}

function isOwned(parts: readonly Part[], owner: Kind, child: Kind): boolean {
  return parts.some(
    (part) =>
      part instanceof Controller &&
      groupKindOf(part.definition.subject.kind) === groupKindOf(owner) &&
      part.definition.related.some(
        ({ relation, kind }) => relation === "owns" && groupKindOf(kind) === groupKindOf(child),
      ),
  );
}

function repairing(
  client: Client,
  kind: Kind,
  migrations: readonly Migration[],
  { metadata: { namespace, name, ownerReferences: listed = [] } }: KubeObject,
): Task | undefined {
  const migrationOf = (reference: OwnerReference) =>
    migrations.find((each) => each.resource.kind === reference.kind && each.isOld(reference.apiVersion));
  const concerned = new Set(listed.flatMap((reference) => migrationOf(reference) ?? []));
  if (concerned.size === 0) return undefined;

  /** The entries of those who held the references, with only those in them. */
  let holders: ManagedFieldsEntry[] = [];
  return {
    ref: { namespace, name },
    fail: (message) => concerned.forEach((each) => each.fail(message)),
    async attempt(found) {
      let object = found;
      const { ownerReferences: stored = [], managedFields = [] } = object.metadata;
      const old = stored.filter(migrationOf);
      if (old.length > 0) {
        holders = managedFields.map((entry) => holding(entry, old));
        const ownerReferences = stored.map((reference) => ({
          ...reference,
          apiVersion: migrationOf(reference)?.resource.apiVersion ?? reference.apiVersion,
        }));
        object = await writeMetadata(client, kind, object, { ownerReferences });
        for (const each of concerned) each.references++;
      }
      // That write has taken the references from their managers, whose applies could then no longer remove them.
      const entries = object.metadata.managedFields ?? [];
      const givenBack = joined([...holders, ...entries.filter((entry) => !isOurs(entry))]);
      if (entries.some(isOurs) && givenBack.length > 0)
        await writeMetadata(client, kind, object, { managedFields: givenBack });
    },
  };
}

/** An entry, cut down to what it holds of some references. */
function holding(entry: ManagedFieldsEntry, references: readonly OwnerReference[]): ManagedFieldsEntry {
  const fields = FieldSet.fromFieldsV1(entry.fieldsV1);
  const paths = references
    .map(({ uid }) => [...namedPath("metadata", "ownerReferences"), keyStep({ uid })])
    .flatMap((path) => fields.at(path)?.paths(path) ?? []);
  return { ...entry, fieldsV1: new FieldSet(paths).toFieldsV1() };
}
