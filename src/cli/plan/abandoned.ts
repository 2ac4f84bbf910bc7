/*
 * Finds what an earlier build looked after and this one would not. No record says what that build was, so the evidence
 * is the marks that it left: a child's label names its controller, and `managedFields` names whoever added a finalizer.
 *
 * Other operators leave the same marks. So an unknown controller counts as this operator's only if its objects are of one
 * of this operator's resources, or if a run of this build has written one of its children.
 */
import {
  annotatedOwner,
  childrenFinalizer,
  clustersMark,
  controllerFieldManager,
  controllerLabel,
  controllerLabelValue,
  controllingUid,
  externalsMark,
  isRetained,
} from "../../controller/children/marks.js";
import { FieldSet, namedPath } from "../../controller/children/field-set.js";
import { ownsAny } from "../../controller/define/away.js";
import type { Definition } from "../../controller/define/definition.js";
import { thingsOf } from "../../controller/externals/record.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { refOf } from "../../core/refs.js";
import type { Finding } from "./findings.js";
import type { Survey } from "./survey.js";

export interface Build {
  /** All of its controllers, those that are switched off too, since another replica may run them. */
  readonly definitions: readonly Definition[];
  /** The kinds whose CRDs are, or were, this operator's. */
  readonly ownKinds: readonly Kind[];
  /** The UIDs of the objects that its runs have written. */
  readonly written: ReadonlySet<string>;
  /** What the marks in member clusters call the home cluster. */
  readonly homeName: string | undefined;
}

/** How many objects with one unknown finalizer are asked who added it. A restore from backup can hide that in some. */
const mostSamples = 3;

export class Abandonment {
  readonly #build: Build;
  /** The labels of the unknown controllers that have been shown to be this operator's. */
  readonly #former = new Set<string>();

  constructor(build: Build) {
    this.#build = build;
  }

  /** The children of one kind that no controller of this build would prune. */
  async children(survey: Survey, kind: Kind): Promise<Finding[]> {
    const findings: Finding[] = [];
    for await (const child of survey.objects(kind, { labels: controllerLabel, metadataOnly: true })) {
      const sentence = this.#fateOf(child, survey);
      if (sentence)
        findings.push({ type: "abandoned", classes: ["breaking"], object: survey.refOf(child), sentence });
    }
    return findings;
  }

  /** The objects of one kind that could never finish being deleted. Call it after `children`, which learns old names. */
  async finalizers(survey: Survey, kind: Kind): Promise<Finding[]> {
    const inCharge = this.#build.definitions.filter(
      ({ subject }) => groupKindOf(subject.kind) === groupKindOf(kind),
    );
    const released = new Set(inCharge.flatMap(finalizersOf));
    const findings: Finding[] = [];
    const add = (object: KubeObject, sentence: string) =>
      findings.push({ type: "abandoned", classes: ["breaking"], object: survey.refOf(object), sentence });
    const holders = new Map<string, KubeObject[]>();
    for await (const object of survey.objects(kind, { metadataOnly: true })) {
      for (const name of object.metadata.finalizers ?? []) {
        if (released.has(name)) continue;
        if (holders.has(name)) holders.get(name)?.push(object);
        else holders.set(name, [object]);
      }
      for (const { name: controller, externals = [] } of inCharge) {
        for (const { name, pruned } of thingsOf(object, controller)) {
          if (pruned === "retained" || externals.some((each) => each.name === name)) continue;
          add(
            object,
            `{objects} {has|have} the external "${name}", which the controller "${controller}" no longer declares and cannot delete.`,
          );
        }
      }
    }
    for (const [name, objects] of holders) {
      if (!(await this.#isOurs(survey, kind, name, objects))) continue;
      for (const object of objects)
        add(
          object,
          `{objects} {has|have} the finalizer ${name}, which no controller of this build releases.`,
        );
    }
    return findings;
  }

  #fateOf(child: KubeObject, survey: Survey): string | undefined {
    const { definitions, written, homeName } = this.#build;
    const { metadata } = child;
    const stamp = metadata.labels?.[controllerLabel];
    // Kubernetes copies a Service's labels to objects that are not its owner's children.
    if (!stamp || !controllingUid(child) || metadata.deletionTimestamp) return undefined;
    const reference = controllerOf(metadata);
    const [, home, marked = "", key = ""] =
      /^(?:([^:/]*):)?([^/]*)\/(.*)/.exec(annotatedOwner(metadata) ?? "") ?? [];
    const ownerKind = reference ? groupKindOf(reference) : marked;
    const isAway = !reference && home !== undefined;
    if (isAway ? home !== homeName : !reference && !survey.watches(refOf(key).namespace)) return undefined;

    const forOwner = definitions.filter(({ subject }) => groupKindOf(subject.kind) === ownerKind);
    const definition = forOwner.find(({ name }) => controllerLabelValue(name) === stamp);
    if (definition) {
      const entries = isAway ? definition.away : definition.related;
      const isOwned = entries.some(
        ({ relation, kind }) => relation === "owns" && groupKindOf(kind) === groupKindOf(child),
      );
      if (isOwned || isRetained(metadata)) return undefined;
      return `{objects} {is|are} left behind, as the controller "${definition.name}" no longer owns that kind. Keep the kind in owns and prune {it|them}, or delete {it|them}.`;
    }
    if (!this.#isOwnKind(ownerKind) && !(forOwner.length > 0 && written.has(metadata.uid))) return undefined;
    this.#former.add(stamp);
    return `{objects} {was|were} applied by the controller "${stamp}", which this build lacks, so nothing prunes {it|them} or removes {its|their} old fields.`;
  }

  /** Whether a controller of this operator added a finalizer. */
  async #isOurs(
    { client }: Survey,
    kind: Kind,
    finalizer: string,
    holders: readonly KubeObject[],
  ): Promise<boolean> {
    const isOwnKind = this.#isOwnKind(groupKindOf(kind));
    const known = [...this.#former, ...this.#build.definitions.map(({ name }) => name)];
    if (
      known.some((name) =>
        [childrenFinalizer, externalsMark, clustersMark].some((mark) => mark(name) === finalizer),
      )
    )
      return true;
    if (finalizer.startsWith("keelson.dev/")) return isOwnKind;
    const path = [...namedPath("metadata", "finalizers"), `v:${JSON.stringify(finalizer)}`];
    for (const { metadata } of holders.slice(0, mostSamples)) {
      const live = await client.get(kind, metadata, { metadataOnly: true });
      const { manager = "" } =
        live?.metadata.managedFields?.find(({ fieldsV1 }) => FieldSet.fromFieldsV1(fieldsV1).has(path)) ?? {};
      const adder = this.#build.definitions.find(({ name }) => controllerFieldManager(name) === manager);
      // A controller that sees the object while it is being deleted may add and remove a finalizer by hand.
      const seesDeletion =
        adder?.reconcileTerminating ||
        adder?.related.some(
          (entry) => groupKindOf(entry.kind) === groupKindOf(kind) && entry.relation !== "owns",
        );
      if (seesDeletion) return false;
      if (
        known.map(controllerFieldManager).includes(manager) ||
        (isOwnKind && manager.startsWith("keelson/"))
      )
        return true;
    }
    return false;
  }

  #isOwnKind(groupKind: string): boolean {
    return this.#build.ownKinds.some((kind) => groupKindOf(kind) === groupKind);
  }
}

function finalizersOf({ name, finalizer, away }: Definition): string[] {
  const marks = [
    childrenFinalizer(name),
    externalsMark(name),
    ...(ownsAny(away) ? [clustersMark(name)] : []),
  ];
  return finalizer ? [finalizer.name, ...marks] : marks;
}
