import { expectTypeOf } from "vitest";
import type { Client } from "../../src/client/client.js";
import { ConfigMap, Deployment, Pod } from "../../src/kinds/index.js";

/** Compiled, never run. */
export async function calls(client: Client): Promise<void> {
  const deployment = await client.get(Deployment, "web");
  if (!deployment) return;
  expectTypeOf(deployment.kind).toEqualTypeOf<"Deployment">();
  deployment.metadata.labels = { mutable: "yes" };
  expectTypeOf(await client.update(Deployment, deployment, { subresource: "status" })).toEqualTypeOf(
    deployment,
  );

  const scale = await client.patch(
    Deployment,
    "web",
    { merge: { spec: { replicas: 2 } } },
    { subresource: "scale" },
  );
  expectTypeOf(scale.kind).toEqualTypeOf<"Scale">();
  const eviction = await client.create(
    Pod,
    { metadata: { name: "a" }, deleteOptions: {} },
    { subresource: "eviction" },
  );
  expectTypeOf(eviction).toEqualTypeOf<Record<string, unknown>>();

  const slim = await client.list(Pod, { metadataOnly: true });
  expectTypeOf(slim).items.not.toHaveProperty("spec");
  for await (const { object } of client.watch(Pod))
    expectTypeOf(object.spec?.nodeName).toEqualTypeOf<string | undefined>();

  await client.modify(ConfigMap, "a", (map) => (map.data = { ...map.data, key: "value" }));
  await client.patch(ConfigMap, "a", { merge: { data: { key: null }, metadata: { labels: { old: null } } } });
  await client.apply(
    Deployment,
    { metadata: { name: "web" }, spec: { replicas: 1 } },
    { fieldManager: "me" },
  );
  await client.delete(Deployment, deployment.metadata);

  // @ts-expect-error A misspelt field.
  await client.create(ConfigMap, { metadata: {}, dta: {} });
  // @ts-expect-error A Deployment is no ConfigMap.
  await client.update(ConfigMap, deployment);
  // @ts-expect-error A patch must say which type it is.
  await client.patch(ConfigMap, "a", { data: {} });
}
