import { expect, test } from "vitest";
import { z } from "zod";
import { generateTypes } from "../../src/cli/types/generate.js";
import { defineResource } from "../../src/resource/define-resource.js";
import { useCluster } from "../support/cluster.js";
import { keelson, useBuild } from "./built.js";

useBuild();
const cluster = useCluster();

test("a cluster's CRD gives the same module as its file", async () => {
  const group = "types.cli.test";
  const spec = z.object({ size: z.int().describe("In metres."), mode: z.enum(["a", "b"]).optional() });
  const Widget = defineResource({ group, version: "v1", kind: "Widget", plural: "widgets", spec });
  await cluster.serve(Widget);

  const env = { KUBECONFIG: cluster.kubeconfigPath };
  const { stdout: source } = await keelson(["types", "--cluster", "--only", group], { env });

  expect(source).toContain("/** In metres. */\n    readonly size: number;");
  expect(source).toBe((await generateTypes({ paths: ["-"], stdin: JSON.stringify(Widget.crd()) })).source);
});
