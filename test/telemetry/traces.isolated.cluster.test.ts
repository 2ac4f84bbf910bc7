import { SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { defineController, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { managerIn } from "./support.js";

const cluster = useCluster();

test("each run is a trace, with its requests and the user's spans inside", async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const { manager, namespace, at } = await managerIn(cluster, { metrics: { port: 0 } });
  await cluster.client.create(Secret, { metadata: at("a"), stringData: { key: "hunter2" } });
  let runs = 0;
  const reconcile = async (secret, ctx) => {
    if (++runs > 1) throw new TerminalError(`Cannot log in with ${atob(secret.data.key)}`);
    await ctx.client.create(ConfigMap, { metadata: at("child") });
    trace.getTracer("user").startSpan("mine").end();
    ctx.requeueAfter(0);
  };
  await manager.add(defineController({ name: "traced", for: Secret, reconcile })).start();

  const named = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
  await expect.poll(() => named("reconcile traced").length).toBe(2);
  const [first, second] = named("reconcile traced");
  const inside = exporter
    .getFinishedSpans()
    .filter((span) => span.parentSpanContext?.spanId === first.spanContext().spanId);
  expect(inside.map(({ name }) => name)).toEqual(["POST", "mine"]);
  expect(inside[0].attributes).toMatchObject({
    "url.path": `/api/v1/namespaces/${namespace}/configmaps`,
    "http.response.status_code": 201,
  });
  expect(first.attributes).toMatchObject({
    "keelson.object.name": "a",
    "keelson.run.result": "requeue_after",
  });
  expect(second.parentSpanContext).toBeUndefined();
  expect(second.attributes["keelson.run.causes"]).toEqual(["timer"]);
  expect(second.status).toEqual({ code: SpanStatusCode.ERROR, message: "Cannot log in with [redacted]" });
});
