/*
 * Why a rule that is newer than an object does not keep that object from going.
 *
 * 1. An object is stored, and a later release adds a rule that it breaks.
 * 2. The object is deleted, and a controller removes its finalizer. To the API server that is an update.
 * 3. The validator sees the old fault and denies the update, every time.
 *
 * So when an update of nothing but finalizers is denied, the webhook is asked again, about an update that changes
 * nothing in an object that is not being deleted. A denial that it gives then too is about the object and not
 * about the request, and is waived. A rule that guards finalizers has nothing to say to that update, so it stands.
 *
 * A rule such as "only admins may update this" does deny that update. So for anybody but the operator itself, a
 * denial is waived only if it came before the webhook had looked at the user, and only to let a deleted object go.
 * Even that cannot see a guard which an early return kept from running. So a finalizer that a keelson controller put
 * on the object, whose removal would skip its cleanup, is never released for anybody else.
 */
import type { Client } from "../client/client.js";
import { withoutRecords } from "../controller/children/marks.js";
import { isRecord, jsonEqual, type JsonObject } from "../core/json.js";
import { SelfSubjectReview } from "../kinds/authentication.js";
import { asWarning, type Denial, type Opinion } from "./ask.js";

/** An update that changes an object's finalizers, or keelson's records of its children and externals, and nothing else. */
export interface FinalizerChange {
  /** Whether it only removes finalizers, from an object that is being deleted. */
  readonly isRelease: boolean;
  /** Whether it removes a finalizer that a keelson controller added. */
  readonly skipsCleanup: boolean;
  /** The stored object, as it was before anybody deleted it. */
  readonly undeleted: JsonObject;
}

export function finalizerChangeIn(request: JsonObject): FinalizerChange | undefined {
  const { operation, subResource, object, oldObject } = request;
  if (operation !== "UPDATE" || subResource || !isRecord(object) || !isRecord(oldObject)) return undefined;
  const [before, after] = [finalizersOf(oldObject), finalizersOf(object)];
  const hasSameRecords = jsonEqual(metadataOf(oldObject).annotations, metadataOf(object).annotations);
  if (hasSameRecords && jsonEqual(before, after)) return undefined;
  if (!jsonEqual(apartFromFinalizers(oldObject), apartFromFinalizers(object))) return undefined;
  const { deletionTimestamp, deletionGracePeriodSeconds, ...metadata } = metadataOf(oldObject);
  return {
    isRelease: Boolean(deletionTimestamp) && hasSameRecords && after.every((name) => before.includes(name)),
    skipsCleanup: before.some((name) => !after.includes(name) && isKeelsons(oldObject, name)),
    undeleted: { ...oldObject, metadata },
  };
}

/** Turns the objections that the webhook also has to the `idle` update into warnings. */
export function withoutOldFaults(opinion: Opinion, idle: Opinion, isOperator: boolean): Opinion {
  const { crash, ...rest } = opinion;
  // A function that threw may not have come to its guard, so nothing is waived for anybody else.
  if (crash && !(isOperator && idle.crash)) return opinion;
  const mayWaive = ({ mayBePersonal }: Denial) => isOperator || !mayBePersonal;
  const old = idle.denials.filter(mayWaive).map(({ message }) => message);
  const denials: Denial[] = [];
  const waived: string[] = [];
  // A guard may use the same words as another rule, so each old objection excuses only one denial.
  for (const denial of opinion.denials) {
    const at = mayWaive(denial) ? old.indexOf(denial.message) : -1;
    if (at === -1) denials.push(denial);
    else waived.push(...old.splice(at, 1));
  }
  if (crash) waived.push("the webhook fails on this object");
  const warnings = waived.map((message) => asWarning(`Waived, since only finalizers change: ${message}`));
  return { ...rest, denials, warnings: [...opinion.warnings, ...warnings] };
}

/**
 * What a mutator may make of a release. Any other edit would turn it into an ordinary update, which validators
 * and immutable fields may refuse. A mutator may put a finalizer back, unless the operator itself removed it.
 */
export async function keptAsRelease(
  requested: JsonObject,
  mutated: JsonObject,
  isOperator: () => Promise<boolean>,
): Promise<JsonObject> {
  const finalizers = finalizersOf(mutated);
  if (jsonEqual(finalizers, finalizersOf(requested)) || (await isOperator())) return requested;
  return { ...requested, metadata: { ...metadataOf(requested), finalizers } };
}

const usernames = new WeakMap<Client, string | undefined>();

/**
 * Whether a user is the one whom a client speaks as, or the service account of one of its controllers. Every
 * authenticated user may ask the server who they are.
 */
export async function speaksAs(client: Client, username: unknown, signal: AbortSignal): Promise<boolean> {
  const config = await client.config();
  const isAccount = client.serviceAccounts.some(
    ({ name, namespace = config.namespace }) => username === `system:serviceaccount:${namespace}:${name}`,
  );
  if (isAccount) return true;
  if (!usernames.has(client)) {
    const review = await client.create(SelfSubjectReview, { metadata: {} }, { signal });
    usernames.set(client, review.status?.userInfo?.username);
  }
  return Boolean(username) && usernames.get(client) === username;
}

/** The object's managed fields say who added each finalizer, so this holds for a controller in another process too. */
function isKeelsons(object: JsonObject, finalizer: unknown): boolean {
  const { managedFields } = metadataOf(object);
  const path = ["f:metadata", "f:finalizers", `v:${JSON.stringify(finalizer)}`];
  const holds = (entry: unknown) =>
    isRecord(entry) &&
    String(entry.manager).startsWith("keelson/") &&
    path.reduce((fields, key) => isRecord(fields) && fields[key], entry.fieldsV1);
  return String(finalizer).startsWith("keelson.dev/") || [managedFields].flat().some(holds);
}

function metadataOf(object: JsonObject): JsonObject {
  return isRecord(object.metadata) ? object.metadata : {};
}

function finalizersOf(object: JsonObject): unknown[] {
  const { finalizers } = metadataOf(object);
  return Array.isArray(finalizers) ? finalizers : [];
}

/** The server changes `managedFields` along with any field, and an update need not name a version. */
function apartFromFinalizers(object: JsonObject): JsonObject {
  const { finalizers, managedFields, resourceVersion, ...metadata } = metadataOf(object);
  const annotations = withoutRecords(isRecord(metadata.annotations) ? metadata.annotations : {});
  return { ...object, metadata: { ...metadata, annotations } };
}
