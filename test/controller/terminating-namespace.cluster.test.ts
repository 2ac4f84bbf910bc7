import { Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();

test.for(["apply", "create"])("%s waits quietly while the child's namespace is terminating", async (verb) => {
  const s = await stage(cluster);
  const namespace = await cluster.namespace();
  await s.secret("holder", "", { namespace, finalizers: ["controller.test/hold"] });
  await s.delete(Namespace, { name: namespace });
  // The server's admission learns of the deletion through a cache of its own.
  const probe = () => s.secret(undefined, "", { namespace, generateName: "probe-" }).catch(String);
  await expect.poll(probe).toContain("being terminated");

  await s.parent("a");
  await s.start({
    owns: [{ resource: Secret, namespace }],
    retry: { minMs: 1, maxMs: 5 },
    reconcile: (_, ctx) => ctx[verb](Secret, child("x", "", { namespace })),
  });
  // That is more than the conflicts in a row that are quiet.
  await expect.poll(() => s.runs.length).toBeGreaterThan(15);
  expect([s.log.text("error"), s.log.text("warn")]).toEqual(["", ""]);
});
