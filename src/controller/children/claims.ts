/*
 * Who holds which fields of a child, and how keelson changes that.
 *
 * A server-side apply removes a field when the applier held it, leaves it out, and nobody else holds it. So keelson
 * never removes a field by itself. It edits `metadata.managedFields`, which changes nothing else, and the apply that
 * follows does the rest in one step:
 *
 * - To have a field removed, it makes itself the only holder.
 * - To have a field spared, it stops holding it.
 *
 * The edit is stored, so after a crash between the two requests the next apply has the same effect.
 */
import { conflict, ConflictError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import { assertNesting } from "../../core/json-depth.js";
import type { KubeObject, ManagedFieldsEntry } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import type { Body, Reply, Target } from "../view/view.js";
import { ancestorsOf, FieldSet, isNamed, type Path } from "./field-set.js";

/** The field manager that holds a map, and none of its values, so that the map outlasts an apply that leaves it out. */
const keeperFieldManager = "keelson-keep";

/** How often an edit is sent while the child's own controller keeps writing its status. */
const mostAttempts = 5;

/** One apply of one child. */
export interface Application extends CallOptions {
  readonly session: Session;
  readonly target: Target;
  readonly body: Body;
  readonly fieldManager: string;
}

/** One entry of `managedFields`. */
export interface Claim {
  readonly entry: ManagedFieldsEntry;
  readonly fields: FieldSet;
}

/** An object's `managedFields`, as a copy that can be edited. */
export class Claims {
  /** What this owner's applies hold. */
  readonly ours: FieldSet;
  /** Every other entry. */
  readonly others: readonly Claim[];
  readonly #keeper: FieldSet;
  readonly #all: Claim[];
  readonly #before: ManagedFieldsEntry[];

  constructor(live: KubeObject, fieldManager: string) {
    // Claims are as deep as the fields that they are on, and every walk over a live child begins here.
    assertNesting(live);
    const { apiVersion, metadata } = live;
    const all = (metadata.managedFields ?? []).map((entry) => ({
      entry,
      fields: FieldSet.fromFieldsV1(entry.fieldsV1),
    }));
    const appliedBy = (manager: string) => {
      const found = all.find(
        ({ entry }) => entry.manager === manager && entry.operation === "Apply" && !entry.subresource,
      );
      if (found) return found.fields;
      const fields = new FieldSet();
      all.push({ entry: { manager, operation: "Apply", apiVersion, fieldsType: "FieldsV1" }, fields });
      return fields;
    };
    this.ours = appliedBy(fieldManager);
    this.#keeper = appliedBy(keeperFieldManager);
    this.others = all.filter(({ fields }) => fields !== this.ours);
    this.#all = all;
    this.#before = this.toManagedFields();
  }

  get hasChanged(): boolean {
    return !jsonEqual(this.#before, this.toManagedFields());
  }

  /** Everything that anybody holds. */
  union(claims: readonly Claim[] = this.#all): FieldSet {
    return new FieldSet(claims.flatMap(({ fields }) => fields.paths()));
  }

  /** Has the next apply remove fields that its body leaves out, and nothing around them. */
  condemn(paths: readonly Path[], isInBody: (path: Path) => boolean): void {
    // The deepest go first, so that a map that is kept for one path is not kept against another.
    for (const path of paths.toSorted((a, b) => b.length - a.length)) {
      for (const { fields } of this.others) fields.delete(path, { withInner: true });
      this.ours.add(path);
      for (const ancestor of ancestorsOf(path)) if (!isInBody(ancestor)) this.keep(ancestor);
    }
  }

  /** When an applier drops its last field in a map, the server removes the map, with whatever in it nobody holds. */
  keep(map: Path): void {
    if (isNamed(map.at(-1) ?? "")) this.#keeper.add(map);
  }

  isKept(map: Path): boolean {
    return this.#keeper.has(map);
  }

  toManagedFields(): ManagedFieldsEntry[] {
    return this.#all
      .filter(({ fields }) => fields.children.size > 0)
      .map(({ entry, fields }) => ({ ...entry, fieldsV1: fields.toFieldsV1() }));
  }
}

/**
 * Stores an edit of the claims on `live`, guarded by its resourceVersion. Resolves to `undefined` if the edit changes
 * nothing. A child's status can change many times a second, so a conflict that is about nothing else is retried here,
 * without throwing away the dry runs that led to the edit.
 */
export async function editClaims(
  { session, target, fieldManager, signal }: Application,
  live: KubeObject,
  edit: (claims: Claims) => void,
): Promise<Reply | undefined> {
  for (let attempt = 1, current = live; ; attempt++) {
    const claims = new Claims(current, fieldManager);
    edit(claims);
    if (!claims.hasChanged) return undefined;
    const { resourceVersion } = current.metadata;
    const merge = { metadata: { resourceVersion, managedFields: claims.toManagedFields() } };
    try {
      return await session.save({ verb: "patch", target, patch: { merge }, signal });
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt === mostAttempts) throw error;
      const fresh = await session.view.lookUp(target, "whole", { signal });
      if (!fresh || !jsonEqual(contentOf(fresh), contentOf(live)))
        throw conflict(`${target.id} changed while it was being applied`);
      current = fresh;
    }
  }
}

/** An object without the parts that change by themselves. */
export function contentOf(object: KubeObject): unknown {
  const { uid, labels, ownerReferences } = object.metadata;
  return { ...object, metadata: { uid, labels, ownerReferences }, status: undefined };
}

export function isPlainUpdate({ operation, subresource }: ManagedFieldsEntry): boolean {
  return operation === "Update" && !subresource;
}
