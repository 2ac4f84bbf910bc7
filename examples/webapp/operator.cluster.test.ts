import { Deployment, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../../test/support/cluster.js";
import { stage } from "../../test/support/stage.js";
import { dns } from "./dns.js";
import { hostOf, WebApp, webapp } from "./operator.js";

const cluster = useCluster();

/** The example's controller, in the form whose runs the stage records. */
const { reconcile, finalizer } = webapp.definition;
const entries = (relation) =>
  webapp.definition.related.filter((entry) => entry.relation === relation).map(({ kind }) => kind);
const recorded = {
  name: "webapp",
  for: WebApp,
  owns: entries("owns"),
  reads: entries("reads"),
  reconcile,
  finalizer,
};

test("a new WebApp costs one write for each child, the finalizer and the status, and none wakes it", async () => {
  const s = await stage(cluster);
  await s.secret("shop");
  await s.start(recorded);
  // Keeps what the Deployment controller does apart from what the operator causes.
  const release = s.relay.holdEvents({ resource: "deployments" });
  const app = await s.create(WebApp, {
    metadata: { name: "shop" },
    spec: { image: "shop:1", secret: "shop" },
  });
  await expect.poll(async () => (await s.get(WebApp, "shop")).status?.observedGeneration).toBe(1);
  release();
  await s.settle();

  expect(s.writes()).toEqual([
    "patch webapps/shop",
    "apply deployments/shop",
    "apply services/shop",
    "patch webapps/shop/status",
  ]);
  const [first, ...later] = s.runs.flatMap(({ causes }) => causes);
  expect(first).toMatchObject({ type: "add", relation: "for" });
  expect(later.filter(({ type, object }) => type !== "update" || object.kind !== Deployment.kind)).toEqual(
    [],
  );
  expect([dns.has(hostOf(app)), (await s.get(Service, "shop")).spec.selector]).toEqual([
    true,
    { app: "shop" },
  ]);

  await s.delete(WebApp, "shop");
  await expect.poll(() => s.get(WebApp, "shop")).toBeUndefined();
  expect(dns.has(hostOf(app))).toBe(false);
});
