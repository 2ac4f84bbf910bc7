// An operator's whole round, for any runtime that has the packed keelson installed. It prints what it saw.
import { tmpdir } from "node:os";
import { setTimeout } from "node:timers/promises";
import { defineController, defineResource, Manager } from "keelson";
import { Secret } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { defineValidator, webhookServer } from "keelson/webhook";
import { z } from "zod";

const Twin = defineResource({
  group: "smoke.test",
  version: "v1",
  kind: "Twin",
  plural: "twins",
  spec: z.object({ child: z.string() }),
  status: z.object({ child: z.string().optional() }),
});
const cleaned = [];
const twins = defineController({
  name: "twins",
  for: Twin,
  owns: [Secret],
  finalizer: { name: "smoke.test/cleanup", cleanup: ({ metadata }) => void cleaned.push(metadata.name) },
  async reconcile({ spec: { child } }, ctx) {
    await ctx.apply(Secret, { metadata: { name: child }, stringData: { key: "value" } });
    await ctx.prune();
    ctx.setStatus({ child });
  },
});
const validate = ({ spec }, ctx) => void (spec.child === "bad" && ctx.deny("no bad children"));
const server = webhookServer({
  webhooks: [defineValidator({ name: "twins.smoke.test", for: Twin, validate })],
  port: 0,
});

async function until(isDone) {
  for (let tries = 0; !(await isDone()); tries++) {
    if (tries === 1200) throw new Error(`Waited in vain for ${isDone}`);
    await setTimeout(50);
  }
}

const cluster = await startCluster({ crds: [Twin], controllerManager: false });
const { client, config, kubeconfigPath } = cluster;
const manager = new Manager({
  config,
  namespace: "default",
  leaderElection: { name: "smoke" },
  health: { port: 0 },
});
await manager.add(twins, server).start();
await server.register();

const reports = (child) => until(async () => (await client.get(Twin, "a")).status?.child === child);
await client.create(Twin, { metadata: { name: "a" }, spec: { child: "first" } });
await reports("first");
await client.patch(Twin, "a", { merge: { spec: { child: "second" } } });
await reports("second");
const children = (await client.list(Secret, { namespace: "default" })).map(({ metadata }) => metadata.name);
const refusal = await client.patch(Twin, "a", { merge: { spec: { child: "bad" } } }).catch(String);
await client.delete(Twin, "a");
await until(async () => !(await client.get(Twin, "a")));
const ready = await (await fetch(`${manager.urls.health}/readyz`)).text();
const { minor } = await (await client.request("/version")).json();
await manager.stop();
await cluster.stop();

const { bun, deno, node } = process.versions;
const runtime = bun ? `bun@${bun}` : deno ? `deno@${deno}` : `node@${node}`;
const isInTemporaryFolder = kubeconfigPath.startsWith(`${tmpdir()}/keelson-cluster-`);
console.log(JSON.stringify({ runtime, minor, children, refusal, cleaned, ready, isInTemporaryFolder }));
