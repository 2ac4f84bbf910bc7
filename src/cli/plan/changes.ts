// Says what a write means to those who run the cluster: what changes, what goes, and whether Pods restart.
import { claimedUid, controllerLabel, isRetained } from "../../controller/children/marks.js";
import { labelOf, thingsOf } from "../../controller/externals/record.js";
import { isRecord, jsonEqual, type JsonObject } from "../../core/json.js";
import { groupKindOf } from "../../core/kind.js";
import { diff, type Difference } from "./diff.js";
import type { Fate } from "./dry-runs.js";
import type { Finding } from "./findings.js";
import type { Whole } from "./patches.js";

/** The kinds that replace their Pods when their template changes. */
const rolling = ["Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"];
/** The kinds whose Pods go with them. */
const running = [...rolling, "ReplicaSet.apps", "Job.batch", "Pod"];
/** How many fields a sentence names. */
const mostNamed = 3;

type Change = Omit<Finding, "object">;

/** It is absent if the object ends as it began. */
export function changeOf({ before, after, deletion }: Fate): Change | undefined {
  if (!before) {
    return (
      after && {
        type: "create",
        sentence: "{objects} {is|are} created.",
        diff: diff(undefined, { ...after, status: undefined }),
      }
    );
  }
  if (!after || after.metadata.uid === before.metadata.uid)
    return after && !deletion ? update(before, after) : removal(before);

  const differences = diff({ ...before, status: undefined }, { ...after, status: undefined });
  const keepsPods = deletion?.propagationPolicy === "Orphan" && before.kind !== "Pod";
  const restart =
    running.includes(groupKindOf(before)) && !keepsPods ? "so Pods restart" : restartOf(before, after);
  return {
    type: "replace",
    classes: restart ? ["delete", "restart"] : ["delete"],
    sentence: `{objects} {is|are} deleted and made again${restart ? `, ${restart}` : ""}.`,
    shape: shapeOf(differences),
    diff: differences,
  };
}

function removal(before: Whole): Change {
  const isPod = groupKindOf(before) === "Pod";
  const verb = before.metadata.labels?.[controllerLabel] ? "pruned" : "deleted";
  return {
    type: "delete",
    classes: isPod ? ["delete", "restart"] : ["delete"],
    sentence: `{objects} {is|are} ${verb}.`,
  };
}

function update(before: Whole, after: Whole): Change | undefined {
  const differences = diff(before, after);
  const tie = tieOf(before, after);
  if (differences.length === 0)
    return tie ? { type: "update", sentence: `{objects} ${tie}.`, diff: [] } : undefined;
  const restart = restartOf(before, after);
  const fields = [...new Set(differences.map(fieldOf))];
  const more = fields.length > mostNamed ? [`${fields.length - mostNamed} more`] : [];
  const named = new Intl.ListFormat("en-GB").format([...fields.slice(0, mostNamed), ...more]);
  const what = restart
    ? `${before.kind === "Pod" ? "an image" : "the Pod template"} changes, ${restart}`
    : `${named} ${fields.length === 1 ? "changes" : "change"}`;
  return {
    type: "update",
    classes: restart ? ["restart"] : [],
    sentence: `{objects}: ${what}${tie ? `, and {it|they} ${tie}` : ""}.`,
    shape: shapeOf(differences),
    diff: differences,
  };
}

/** The end of a sentence that says what a change of keelson's marks, which no diff shows, means for a child. */
function tieOf({ metadata: old }: Whole, { metadata: next }: Whole): string | undefined {
  const [owner, nextOwner] = [claimedUid(old), claimedUid(next)];
  if (owner !== nextOwner) return nextOwner ? "{is|are} adopted" : "{is|are} released";
  if (isRetained(old) !== isRetained(next))
    return isRetained(next) ? "{is|are} retained from now on" : "{is|are} no longer retained";
  const stamp = next.labels?.[controllerLabel];
  return stamp && stamp !== old.labels?.[controllerLabel]
    ? `{passes|pass} to the controller "${stamp}"`
    : undefined;
}

/** What becomes of an owner's externals with no call to their service, so that only its record tells. */
export function recordedChangesOf({ before, after }: Fate, controller: string): Change[] {
  const earlier = new Map((before ? thingsOf(before, controller) : []).map((thing) => [thing.token, thing]));
  return (after ? thingsOf(after, controller) : []).flatMap((thing) => {
    const old = earlier.get(thing.token);
    const isLeft = thing.pruned === "retained" && old?.pruned !== "retained";
    if (!isLeft && (old || !thing.adopted)) return [];
    return {
      type: "external",
      sentence: `{objects}: the external "${thing.name}" is ${isLeft ? "left in place" : "adopted"}.`,
      shape: thing.key ?? "",
      message: thing.id === undefined ? labelOf(thing) : `${labelOf(thing)} "${thing.id}"`,
    };
  });
}

/** The end of a sentence that says how Pods restart, if they do. */
function restartOf(before: Whole, after: Whole): string | undefined {
  const [old, next] = [before, after].map(({ spec }): JsonObject => (isRecord(spec) ? spec : {}));
  if (groupKindOf(after) === "Pod") {
    const imagesOf = (spec: JsonObject = {}) =>
      [spec.initContainers, spec.containers]
        .flat()
        .filter(isRecord)
        .map(({ image }) => image);
    return jsonEqual(imagesOf(old), imagesOf(next)) ? undefined : "so its container restarts";
  }
  if (!rolling.includes(groupKindOf(after)) || jsonEqual(old?.template, next?.template)) return undefined;
  const isOnDelete = isRecord(next?.updateStrategy) && next.updateStrategy.type === "OnDelete";
  return isOnDelete ? "so Pods restart as they are deleted" : "so Pods restart";
}

/** The field that a sentence names for a difference, such as `spec.ports`. */
function fieldOf({ path }: Difference): string {
  return /^status\b/.test(path) ? "the status" : (/^(metadata\.|spec\.)?[\w-]*/.exec(path)?.[0] ?? path);
}

/** Lists' items are often named after their object, and a status differs in many small ways. */
function shapeOf(differences: readonly Difference[]): string {
  const paths = differences.map(({ path }) =>
    path.replace(/^status\b.*/s, "status").replace(/\[([\w.]+=[^\]]*|\d+)\]/g, "[]"),
  );
  return [...new Set(paths)].sort().join();
}
