import { Cache } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { clientFor } from "../client/support.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

test("a list whose second page has always expired completes, and is watched from its version", async () => {
  const namespace = await cluster.namespace();
  const create = (name) =>
    cluster.client.create(ConfigMap, {
      metadata: { namespace, name, labels: { a: "b" } },
      data: { a: '"]}' },
    });
  for (let batch = 0; batch < 17; batch++) {
    await Promise.all(Array.from({ length: 30 }, (_, at) => create(`many-${batch}-${at}`)));
  }
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  relay.fail({ when: ({ query }) => Boolean(query.sendInitialEvents) }, 422);
  relay.fail({ when: ({ query }) => Boolean(query.continue) }, 410);
  const client = clientFor(relay.config);
  const selection = { namespace, labels: "a=b" };

  for (const options of [selection, { ...selection, metadataOnly: true }]) {
    expect(await client.list(ConfigMap, options)).toEqual(await cluster.client.list(ConfigMap, options));
  }

  const cache = new Cache(client);
  onTestFinished(() => cache.close());
  const informer = cache.informer(ConfigMap, selection);
  await informer.synced;
  await create("later");
  await expect.poll(() => informer.list()).toHaveLength(511);
});
