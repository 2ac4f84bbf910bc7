import { randomUUID } from "node:crypto";
import { defineResource } from "keelson";
import { beforeAll, expect } from "vitest";
import { z } from "zod";
import { systemClock } from "../../src/core/clock.js";

/** A kind with a status. The garbage collector is not told of it, which would cost seconds. */
export function useThing(cluster, group) {
  const Thing = defineResource({
    group: `${group}.controller.test`,
    version: "v1",
    kind: "Thing",
    plural: "things",
    spec: z.object({
      value: z.string().refine((value) => value !== "forbidden"),
      children: z.int().default(0),
    }),
    status: z.object({
      value: z.string().optional(),
      other: z.string().optional(),
      count: z.int().optional(),
    }),
  });
  beforeAll(() => cluster.serve(Thing));
  return Thing;
}

/**
 * Waits until the garbage collector has heard of every object of a kind so far, which its deleting a later one proves.
 * A deletion with `Orphan` spares only the dependents that the collector knows, and it deletes those that it meets later.
 */
export async function collectorKnows(s, kind, fields = {}) {
  const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "gone", uid: randomUUID() }];
  await s.create(kind, { ...fields, metadata: { name: "garbage", ownerReferences } });
  await expect.poll(() => s.get(kind, "garbage")).toBeUndefined();
}

/** Timers fire as usual, but little time seems to pass, so a busy machine changes no judgement of pace or age. */
export const crawlingClock = { ...systemClock, now: () => performance.now() / 1000 };
