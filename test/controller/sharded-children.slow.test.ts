import { startCluster } from "keelson/testing";
import { afterAll, expect, test } from "vitest";
import { deleteOwner, split } from "./split-owner.js";
import { useThing } from "./support.js";

// The replicas watch every namespace, so they get a cluster in which no other test has made any.
const cluster = await startCluster({ controllerManager: false });
afterAll(() => cluster.stop());
const Thing = useThing({ serve: (crd) => cluster.install([crd]) }, "unrestricted");

test("where no namespaces are chosen, one list finds the children in other replicas' namespaces", async () => {
  expect(await deleteOwner(Thing, await split(cluster, Thing, "all"))).toEqual(new Set([""]));
});
