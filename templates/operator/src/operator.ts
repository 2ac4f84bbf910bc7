import { defineController, defineResource } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { z } from "zod";

// The keelson command picks up every resource, controller and webhook that this module exports.

export const Greeting = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Greeting",
  plural: "greetings",
  spec: z.object({ who: z.string().min(1).describe("Whom to greet") }),
  status: z.object({ message: z.string().optional() }),
  startsInProgress: true, // GitOps tools wait for the first run
});

export const greeting = defineController({
  name: "greeting",
  for: Greeting,
  owns: [ConfigMap],
  pausable: true, // kubectl annotate greeting NAME keelson.dev/paused=true
  plannable: true, // keelson plan may run it, so check ctx.isPlan before you change anything outside the cluster
  async reconcile({ metadata, spec }, ctx) {
    const message = `Hello, ${spec.who}!`;
    await ctx.apply(ConfigMap, { metadata: { name: metadata.name }, data: { message } });
    ctx.setStatus({ message });
    ctx.setCondition("Ready", true, "Greeted");
  },
});
