import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { ConfigMap, ValidatingWebhookConfiguration } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { recordingLogger } from "../support/recording-logger.js";
import { answer, authority, clientFor, listen, serving } from "./support.js";

const cluster = useCluster();

/** The server passes on 4,096 characters of distinct warnings, so single wide ones make the most and largest headers. */
const mostWarnings = 4096;

/** A namespace in which a ConfigMap draws as many warnings as its `data.count` says. */
async function warningNamespace() {
  const namespace = await cluster.namespace();
  const review = async (request, response) => {
    const { apiVersion, kind, request: asked } = await json(request);
    const length = Number(asked.object.data.count);
    const warnings = Array.from({ length }, (_, at) => String.fromCodePoint(0x20000 + at));
    answer(response, 200, { apiVersion, kind, response: { uid: asked.uid, allowed: true, warnings } });
  };
  const { port } = await listen(createServer(serving, review));
  await cluster.client.create(ValidatingWebhookConfiguration, {
    metadata: { name: namespace },
    webhooks: [
      {
        name: "warn.test.example",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        clientConfig: { url: `https://127.0.0.1:${port}`, caBundle: btoa(authority.cert) },
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
        rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] }],
      },
    ],
  });
  onTestFinished(() => cluster.client.delete(ValidatingWebhookConfiguration, namespace));
  return namespace;
}

async function relayed(http2) {
  const relay = await startRelay(cluster.config, { http2 });
  onTestFinished(() => relay.stop());
  return relay.config;
}

test.each([
  ["HTTP/2", () => cluster.config],
  ["HTTP/2 through the relay", () => relayed(true)],
  ["HTTP/1.1 through the relay", () => relayed(false)],
])("a write that draws many warnings gets its reply over %s", async (_, configure) => {
  const [namespace, config] = [await warningNamespace(), await configure()];
  const warningsFor = async (count) => {
    const logger = recordingLogger();
    const data = { count: String(count) };
    const client = clientFor(config, { logger });
    const stored = await client.create(ConfigMap, { metadata: { namespace, generateName: "a" }, data });
    expect(stored.data).toEqual(data);
    return logger.lines.length;
  };
  await expect.poll(() => warningsFor(1)).toBe(1);
  expect(await warningsFor(130)).toBe(130);
  expect(await warningsFor(mostWarnings + 100)).toBeGreaterThanOrEqual(mostWarnings);
});
