import type { Clock } from "../../core/clock.js";
import { isRecord, ownField } from "../../core/json.js";
import type { ManagedFieldsEntry } from "../../core/object.js";
import { idOf } from "../../core/refs.js";
import { type FieldPath, formatPath } from "../wake/changed-fields.js";
import type { Change } from "../wake/trigger.js";
import type { Run } from "./run.js";

/** The score past which a key is slowed. A key earns a point for each rewrite, and loses one a second. */
const toleratedScore = 10;
const highestScore = 25;
const longestHoldMs = 5000;
/** How many runs look for a rival before warning without one. The fields are ours until the rival strikes again. */
const looksForRival = 4;
const repeatWarningMs = 5 * 60_000;

interface Fight {
  /** The object fought over. */
  readonly id: string;
  score: number;
  /** When the score starts to fall, which is not while the key is held. */
  calmSince: number;
  warnedAt: number;
  looks: number;
}

/**
 * Notices keys that answer a change to an object by changing it again, over and over. Writing many objects is
 * no fight, and neither is writing one object because others changed.
 */
export class FightDetector {
  readonly #fights = new Map<string, Map<string, Fight>>();
  readonly #fieldManager: string;
  readonly #clock: Clock;

  constructor(fieldManager: string, clock: Clock) {
    this.#fieldManager = fieldManager;
    this.#clock = clock;
  }

  /** For each key that is being slowed, the objects that it keeps rewriting. */
  get slowed(): Map<string, string[]> {
    const entries = [...this.#fights].map(([key, fights]): [string, string[]] => [
      key,
      [...fights.values()].filter((fight) => this.#scoreOf(fight) > toleratedScore).map(({ id }) => id),
    ]);
    return new Map(entries.filter(([, ids]) => ids.length > 0));
  }

  /** Scores a finished run. Returns how long the key's next run must wait. */
  judge(run: Run): number {
    const rewritten = rewrittenBy(run);
    const fights = this.#fights.get(run.key) ?? new Map<string, Fight>();
    let holdMs = 0;
    for (const id of rewritten) {
      const fight = fights.get(id) ?? { id, score: 0, calmSince: 0, warnedAt: -Infinity, looks: 0 };
      fights.set(id, fight);
      fight.score = Math.min(highestScore, this.#scoreOf(fight) + 1);
      const excess = fight.score - toleratedScore;
      const ms = excess > 0 ? Math.min(longestHoldMs, 50 * 1.5 ** excess) : 0;
      fight.calmSince = this.#clock.now() + ms;
      holdMs = Math.max(holdMs, ms);
    }
    for (const fight of fights.values()) if (this.#scoreOf(fight) === 0) fights.delete(fight.id);
    if (fights.size > 0) this.#fights.set(run.key, fights);
    else this.#fights.delete(run.key);
    return holdMs;
  }

  /**
   * Logs which object a slowed key is fighting over, and with whom. It is called before a run writes, because until
   * then the rival still owns the fields that it changed.
   */
  async warnIfSlowed(run: Run): Promise<void> {
    for (const fight of this.#fights.get(run.key)?.values() ?? []) {
      const now = this.#clock.now();
      if (fight.score <= toleratedScore || now - fight.warnedAt < repeatWarningMs) continue;
      const change = changesOf(run).findLast(({ event }) => idOf(event.object) === fight.id);
      if (!change) continue;

      const { object, type, fields: paths } = change.event;
      // The run's client is that of its own cluster, so a rival in another goes unnamed.
      const live = object.cluster
        ? undefined
        : await run.client
            .get(
              { apiVersion: object.apiVersion, kind: object.kind },
              { namespace: object.namespace, name: object.name },
              { metadataOnly: true },
            )
            .catch(() => undefined);
      const managers = paths.flatMap((path) => managersOf(live?.metadata.managedFields ?? [], path));
      const rivals = [
        ...new Set(managers.filter((entry) => !this.#isOurs(entry)).map(({ manager }) => manager)),
      ];
      if (rivals.length === 0 && type === "update" && ++fight.looks < looksForRival) continue;
      fight.looks = 0;
      fight.warnedAt = now;

      const fields = paths.map(formatPath);
      const what =
        type === "update"
          ? `its fields ${fields.join(", ")} keep changing`
          : `it keeps being ${type === "add" ? "added" : "deleted"}`;
      const remedy =
        rivals.length > 0
          ? `The field manager ${rivals.join(", ")} writes them too. Let only one of the two set them`
          : "Check for a rival controller, or a value that differs in every run";
      run.log.warn(
        { fields, rivals },
        `Slowing down: ${fight.id} is rewritten again and again, and ${what}. ${remedy}`,
      );
    }
  }

  forget(key: string): void {
    this.#fights.delete(key);
  }

  #scoreOf({ score, calmSince }: Fight): number {
    return Math.max(0, score - Math.max(0, this.#clock.now() - calmSince) / 1000);
  }

  #isOurs({ manager }: ManagedFieldsEntry): boolean {
    return `${manager ?? ""}/`.startsWith(`${this.#fieldManager}/`);
  }
}

function changesOf(run: Run): Change[] {
  return run.triggers.filter((trigger) => trigger.type === "change");
}

/** The objects that woke a run and that it then wrote, in the same part: the status or the rest. */
function rewrittenBy(run: Run): Set<string> {
  const rewritten = new Set<string>();
  const writes = run.writes.filter(({ outcome }) => outcome === "stored" || outcome === "deleted");
  const changes = writes.length > 0 ? changesOf(run) : [];
  // A new spec is a fair reason to write children and status, whatever else changed.
  const hasNewSpec = changes.some(({ relation, event }) => relation === "for" && event.hasNewGeneration);
  for (const { relation, event } of changes) {
    if (relation === "for" ? event.type !== "update" : hasNewSpec) continue;
    const id = idOf(event.object);
    const parts = event.type === "update" ? event.fields.map(([first]) => first === "status") : [false];
    const isAnswer = writes.some(
      ({ object, subresource }) => parts.includes(subresource === "status") && idOf(object) === id,
    );
    if (isAnswer) rewritten.add(id);
  }
  return rewritten;
}

/** The managers that own a field. Whoever made a map still owns the map itself, so only the closest claims on a field count. */
function managersOf(entries: readonly ManagedFieldsEntry[], path: FieldPath): ManagedFieldsEntry[] {
  const closest = Math.max(1, ...entries.map((entry) => depthOfClaim(entry, path)));
  return entries.filter((entry) => depthOfClaim(entry, path) === closest);
}

/** Follows a path as far as the first list, whose items `managedFields` names by key and not by position. */
function depthOfClaim({ fieldsV1 }: ManagedFieldsEntry, path: FieldPath): number {
  let owned: unknown = fieldsV1;
  for (const [depth, step] of path.entries()) {
    if (!isRecord(owned)) return 0;
    if (typeof step === "number" || Object.keys(owned).length === 0) return depth;
    owned = ownField(owned, `f:${step}`);
  }
  return owned === undefined ? 0 : path.length;
}
