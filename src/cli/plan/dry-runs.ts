/*
 * One run's dry runs in one cluster, and what they would have left there.
 *
 * The server forgets a dry run at once, so it can judge only a write to an object as it is stored.
 *   1. The first write to an object is sent as it is. The reply is what the run sees from then on.
 *   2. A later write would miss the first, as a removal misses the finalizer that was just added.
 *   So a later write is worked out here, and the server is asked for the whole difference from the stored object in
 *   one patch. If the run has made the object, the server is asked to create the result.
 */
import { randomUUID } from "node:crypto";
import type { ApplyOptions, Client, DeleteOptions } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import { type ApiError, apiError, conflict, ConflictError, NotFoundError } from "../../core/errors.js";
import { draft, isRecord, jsonEqual, mergePatchBetween } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { hasSameContent } from "./diff.js";
import { identityOf, merged, resultOf, type Save, type Whole } from "./patches.js";

/** What a run would do to the object of one name. `undefined` stands for an absent object. */
export interface Fate {
  readonly kind: Kind;
  readonly ref: Ref;
  /** What the server has. */
  readonly stored: Whole | undefined;
  /** What the run began with, which differs from `stored` for an object that a file has edited. */
  readonly before: Whole | undefined;
  after: Whole | undefined;
  /** Present once the run has deleted `before`. */
  deletion?: Pick<DeleteOptions, "propagationPolicy">;
}

/**
 * The version of an object that a dry run has made or changed. The server's reply keeps the stored one, but a real
 * write would not, and a run may put a child's version into a Pod template.
 */
const planned = { metadata: { resourceVersion: "0" } };

export class DryRuns {
  /** The UIDs of the objects that the run has written, to no effect too. */
  readonly written = new Set<string>();
  readonly #fates = new Map<string, Fate>();
  /** Whole objects that the run got from its cache. They save a read for each write that changes nothing. */
  readonly #seen = new Map<string, KubeObject>();
  readonly #lastWrites = new Map<string, Promise<unknown>>();

  constructor(edits: readonly Fate[]) {
    for (const edit of edits) this.#fates.set(idOf(edit.kind, edit.ref), { ...edit, before: edit.after });
  }

  get fates(): Fate[] {
    return [...this.#fates.values()];
  }

  fateOf(kind: Kind, ref: Ref): Fate | undefined {
    return this.#fates.get(idOf(kind, ref));
  }

  saw(object: KubeObject): void {
    this.#seen.set(idOf(object, object.metadata), object);
  }

  /** Resolves to the object that the write would leave. A create with `generateName` has an empty name in `ref`. */
  save(client: Client, kind: Kind, ref: Ref, save: Save, options: ApplyOptions): Promise<Whole> {
    return this.#inTurn(kind, ref, async () => {
      const fate = this.fateOf(kind, ref);
      if (!fate) return this.#saveFirst(client, kind, ref, save, options);
      return draft(
        (fate.after = merged(await this.#saveAgain(client, fate, save, options), planned)),
      ) as Whole;
    });
  }

  /** Resolves to whether there was an object. `send` is the dry run, which an eviction has too. */
  delete(client: Client, kind: Kind, ref: Ref, options: DeleteOptions, send: () => Promise<unknown>) {
    return this.#inTurn(kind, ref, async () => {
      const known = this.fateOf(kind, ref);
      const stored = known ? known.stored : await fetchWhole(client, kind, ref, options);
      const fate = known ?? { kind, ref, stored, before: stored, after: stored };
      const { after } = fate;
      if (!after) return false;
      if (after.metadata.uid === stored?.metadata.uid && (await send()) === false) return false;
      if (after.metadata.deletionTimestamp) return true;
      if (after.metadata.uid === fate.before?.metadata.uid)
        fate.deletion = { propagationPolicy: options.propagationPolicy };
      // The garbage collector is taken to be quick, but not whoever else holds the object.
      const deletionTimestamp = new Date().toISOString();
      fate.after = after.metadata.finalizers?.length
        ? merged(after, { metadata: { deletionTimestamp } })
        : undefined;
      this.#fates.set(idOf(kind, ref), fate);
      return true;
    });
  }

  #inTurn<T>(kind: Kind, ref: Ref, work: () => Promise<T>): Promise<T> {
    const done = (this.#lastWrites.get(idOf(kind, ref)) ?? Promise.resolve()).then(work);
    this.#lastWrites.set(idOf(kind, ref), done.catch(ignore));
    return done;
  }

  async #saveFirst(
    client: Client,
    kind: Kind,
    given: Ref,
    save: Save,
    options: ApplyOptions,
  ): Promise<Whole> {
    const reply = await send(client, kind, given, save, options).catch((error: unknown) => {
      if (save.verb === "patch" || !this.#isInNewNamespace(given, error)) throw error;
      return unjudged(kind, given, save.body);
    });
    const ref = { ...given, name: reply.metadata.name };
    const stored =
      save.verb === "create" ? undefined : await this.#storedBehind(client, kind, reply, options);
    this.written.add(reply.metadata.uid);
    // Who holds which field is no change to report, but it decides what the next apply removes.
    const editsClaims =
      save.verb === "patch" &&
      isRecord(save.patch.merge) &&
      isRecord(save.patch.merge.metadata) &&
      "managedFields" in save.patch.merge.metadata;
    if (stored && !editsClaims && hasSameContent(stored, reply)) return reply;
    const after = merged(reply, planned);
    this.#fates.set(idOf(kind, ref), { kind, ref, stored, before: stored, after });
    return draft(after);
  }

  /** The object that a dry run began with. A reply keeps its version, so another party's write in between shows. */
  async #storedBehind(client: Client, kind: Kind, reply: Whole, options: ApplyOptions) {
    const { resourceVersion, uid } = reply.metadata;
    const seen = this.#seen.get(idOf(kind, reply.metadata));
    if (seen?.metadata.uid === uid && seen.metadata.resourceVersion === resourceVersion) return seen as Whole;
    const stored = await fetchWhole(client, kind, reply.metadata, options);
    if (!stored || stored.metadata.resourceVersion === resourceVersion) return stored;
    // A busy object's status may never stand still for two requests.
    if (
      stored.metadata.generation === reply.metadata.generation &&
      hasSameContent({ ...stored, status: reply.status }, reply) &&
      !options.subresource
    )
      return reply;
    throw conflict(`${kind.kind} ${keyOf(reply.metadata)} changed while it was being planned`);
  }

  async #saveAgain(client: Client, fate: Fate, save: Save, options: ApplyOptions): Promise<Whole> {
    const { kind, ref, stored, after } = fate;
    // A replacement waits for the old object's finalizers, and is planned as it will be once they have gone.
    const isReplacement =
      fate.deletion && after?.metadata.deletionTimestamp && save.verb === "apply" && !save.body.metadata.uid;
    if (!after || isReplacement) {
      if (save.verb === "create" || save.verb === "apply")
        return this.#create(client, fate, save.body, options);
      throw refusal(404, "NotFound", kind, ref, "was not found");
    }
    if (save.verb === "create") throw refusal(409, "AlreadyExists", kind, ref, "already exists");

    const isStatus = options.subresource === "status";
    if (after.metadata.uid !== stored?.metadata.uid) {
      const result = resultOf(save, after);
      if (isStatus) return { ...after, status: result.status };
      const created = await this.#create(client, fate, result, options);
      return merged({ ...created, status: after.status }, { metadata: identityOf(after) });
    }

    // Only the server knows how a strategic merge patch treats each list.
    const result =
      save.verb === "patch" && save.patch.strategic
        ? merged(after, mergePatchBetween(stored, await send(client, kind, ref, save, options)))
        : resultOf(save, after);
    const wanted = isStatus
      ? { ...stored, status: result.status }
      : merged(result, { metadata: identityOf(stored) });
    const patch = { merge: mergePatchBetween(stored, wanted) ?? {} };
    const { force, ...patchOptions } = options;
    const reply = await send(client, kind, ref, { verb: "patch", patch }, patchOptions);
    // An edit from a file is as old as the plan, and no later run would find it fresher.
    if (reply.metadata.resourceVersion !== stored.metadata.resourceVersion && fate.before === stored)
      throw conflict(`${kind.kind} ${keyOf(ref)} changed while it was being planned`);
    if (isStatus) return { ...after, status: reply.status };
    const status = jsonEqual(result.status, after.status) ? after.status : reply.status;
    const { deletionTimestamp } = after.metadata;
    return merged({ ...reply, status }, { metadata: { deletionTimestamp } });
  }

  async #create(
    client: Client,
    { kind, ref, stored }: Fate,
    body: Whole,
    { fieldManager, fieldValidation, signal }: ApplyOptions,
  ) {
    const fresh = merged(body, {
      metadata: { uid: null, resourceVersion: null, generation: null, creationTimestamp: null },
    });
    const create = (object: Whole) =>
      send(client, kind, ref, { verb: "create", body: object }, { fieldManager, fieldValidation, signal });
    const created = await create(fresh).catch((error: unknown) => {
      if (this.#isInNewNamespace(ref, error)) return unjudged(kind, ref, fresh);
      if (!stored || !(error instanceof ConflictError)) throw error;
      // The server has accepted the body, and still has the old object. Under another name it shows its defaults.
      return create(merged(fresh, { metadata: { name: null, generateName: "planned-" } })).catch(() =>
        unjudged(kind, ref, fresh),
      );
    });
    const generateName = body.metadata.generateName ?? null;
    return merged(created, { metadata: { name: ref.name, generateName } });
  }

  /** Whether the server refuses an object only for want of a namespace that this run would have made. */
  #isInNewNamespace({ namespace }: Ref, error: unknown): boolean {
    const fate = namespace && this.fateOf({ apiVersion: "v1", kind: "Namespace" }, { name: namespace });
    return error instanceof NotFoundError && !!fate && !fate.stored;
  }
}

function idOf({ apiVersion, kind }: Kind, ref: Ref): string {
  return `${apiVersion} ${kind} ${keyOf(ref)}`;
}

export function fetchWhole(client: Client, kind: Kind, ref: Ref, { signal }: ApplyOptions = {}) {
  return client.get(kind, ref, { signal }) as Promise<Whole | undefined>;
}

/** Sends a write as a dry run. */
export function send(client: Client, kind: Kind, ref: Ref, save: Save, given: ApplyOptions): Promise<Whole> {
  const options = { ...given, dryRun: true };
  const reply =
    save.verb === "patch"
      ? client.patch(kind, ref, save.patch as never, options)
      : client[save.verb](kind, save.body as never, options);
  return reply as Promise<Whole>;
}

/** A new object that the server cannot be asked about, and that so lacks its defaults. */
function unjudged({ apiVersion, kind }: Kind, ref: Ref, body: Whole): Whole {
  const name = ref.name || `${body.metadata.generateName ?? ""}planned`;
  return merged(body, { apiVersion, kind, metadata: { ...ref, name, uid: randomUUID() } });
}

function refusal(code: number, reason: string, { kind }: Kind, ref: Ref, what: string): ApiError {
  const message = `${kind} ${keyOf(ref)} ${what}`;
  return apiError(message, { code, reason, message, details: { name: ref.name } });
}
