import { setTimeout } from "node:timers/promises";
import { defineController, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { z } from "zod";

export const Gadget = defineResource({
  group: "soak.example.com",
  version: "v1",
  kind: "Gadget",
  plural: "gadgets",
  spec: z.object({
    value: z.int(),
    /** How long a run's call to an outside service takes. The run holds a worker meanwhile, but no processor. */
    callMs: z.int(),
    fails: z.enum(["briefly", "at length"]).optional(),
    payload: z.record(z.string(), z.unknown()).optional(),
  }),
  /** When the last run that found a new value began, and how long its call took. */
  status: z.object({ value: z.int(), beganAt: z.number(), calledMs: z.number() }),
});

export const tenantLabels = { "soak.example.com/tenant": "yes" };
export const leaseName = "gadgets";
export const longRefusal = "The service refused the login";

/** Milliseconds on the machine's monotonic clock, which its processes share. */
export const machineNow = () => Number(process.hrtime.bigint()) / 1e6;

/** About 200 KB of JSON, as a service might echo it. */
const echo = JSON.stringify(
  Array.from({ length: 5000 }, (_, id) => ({ id, path: `a\\b "${id}"`, ok: false })),
);

export const gadgets = defineController({
  name: "gadgets",
  for: Gadget,
  reads: [ConfigMap, Secret],
  async reconcile({ spec, status }, ctx) {
    const beganAt = machineNow();
    await ctx.get(ConfigMap, "settings");
    const login = await ctx.get(Secret, "login");

    const calledAt = machineNow();
    if (spec.callMs > 0) await setTimeout(spec.callMs);
    const calledMs = machineNow() - calledAt;
    if (spec.fails === "briefly") throw new Error("The service has no such plan");
    if (spec.fails === "at length") {
      const password = Buffer.from(login.data.password, "base64").toString();
      const quoted = JSON.stringify({ password, header: login.data.password });
      throw new Error(`${longRefusal} ${quoted}: ${echo} ${password}`);
    }
    if (status?.value !== spec.value) ctx.setStatus({ value: spec.value, beganAt, calledMs });
  },
});
