// This has a control plane of its own, since a migration searches every kind of its cluster.
import { defineKind } from "keelson";
import { CustomResourceDefinition } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { defineConverter, webhookServer } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { start } from "../../test/cli/support.js";
import { recordingLogger } from "../../test/support/recording-logger.js";
import { Volume } from "./retire-version.js";

/** The CRD of a release that has only this version. */
function crdWithOnly(name) {
  const { spec, ...rest } = Volume.crd({ conversionWebhook: {} });
  const versions = spec.versions
    .filter((each) => each.name === name)
    .map((each) => ({ ...each, storage: true }));
  return { ...rest, spec: { ...spec, versions, conversion: { strategy: "None" } } };
}

test("v1alpha1 can be dropped after keelson migrate and not before, and its objects stay", async () => {
  const cluster = await startCluster({ crds: [crdWithOnly("v1alpha1")], controllerManager: false });
  onTestFinished(() => cluster.stop());
  const { client, kubeconfigPath } = cluster;
  const ref = { namespace: "default", name: "data" };
  const Old = defineKind({ apiVersion: "example.com/v1alpha1", kind: "Volume" });
  await client.create(Old, { metadata: ref, spec: { size: 512 } });

  const server = webhookServer({ webhooks: [defineConverter({ for: Volume })], port: 0 });
  onTestFinished(() => server.close());
  await server.listen({ client, log: recordingLogger() });
  await server.register();
  expect((await client.get(Volume, ref)).spec).toEqual({ sizeMiB: 512 });
  expect((await client.get(Old, ref)).spec).toEqual({ size: 512 });

  const { metadata, spec } = crdWithOnly("v1");
  const drop = () =>
    client.patch(CustomResourceDefinition, metadata.name, {
      json: [{ op: "replace", path: "/spec", value: spec }],
    });
  await expect(drop()).rejects.toThrow("storedVersions");

  const command = [
    "src/cli/bin.ts",
    "migrate",
    "examples/recipes/retire-version.ts",
    "--kubeconfig",
    kubeconfigPath,
  ];
  const { code, stdout } = await start(process.execPath, ["--import", "tsx", ...command]).ended;
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining("Rewrote 1 object") });
  await drop();
  await server.close();
  expect((await client.get(Volume, ref)).spec).toEqual({ sizeMiB: 512 });
});
