import { Manager } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { type Cluster, startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Greeting, greeting } from "./operator.js";

let cluster: Cluster;
let manager: Manager;

beforeAll(async () => {
  cluster = await startCluster({ crds: [Greeting] });
  manager = new Manager({ config: cluster.config });
  await manager.add(greeting).start();
});

afterAll(async () => {
  await manager?.stop();
  await cluster?.stop();
});

test("a Greeting gets a ConfigMap, which comes back when it is deleted", async () => {
  const { client } = cluster;
  const message = async () => (await client.get(ConfigMap, "ada"))?.data?.message;

  await client.create(Greeting, { metadata: { name: "ada" }, spec: { who: "Ada" } });
  await expect.poll(message).toBe("Hello, Ada!");

  await client.delete(ConfigMap, "ada");
  await expect.poll(message).toBe("Hello, Ada!");
});
