import { EventsEvent, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { deployParts, runAs } from "../../test/cli/deploy.js";
import { useCluster } from "../../test/support/cluster.js";
import { copier, fromLabel, sharedLabel } from "./operator.js";

const cluster = useCluster();

test("with only the generated RBAC, copies follow the Secret and the labels, and spare a stranger", async () => {
  const { client } = cluster;
  const watch = await Promise.all([cluster.namespace(), cluster.namespace(), cluster.namespace()]);
  const [home, a, b] = watch;
  const config = await deployParts(cluster, [copier], { namespace: home, watch });
  const { refusals } = await runAs(config, { namespace: watch }, copier);

  const at = (namespace) => ({ namespace, name: "registry" });
  const label = (namespace, value) =>
    client.patch(Namespace, namespace, { merge: { metadata: { labels: { [fromLabel]: value } } } });
  const passwordIn = async (namespace) => {
    const secret = await client.get(Secret, at(namespace));
    return secret && atob(secret.data.password);
  };
  const passwords = () => Promise.all(watch.map(passwordIn));

  await client.create(Secret, { metadata: at(b), stringData: { password: "theirs" } });
  await label(a, home);
  await client.create(Secret, {
    metadata: { ...at(home), labels: { [sharedLabel]: "true" } },
    stringData: { password: "one" },
  });
  await expect.poll(passwords).toEqual(["one", "one", "theirs"]);

  await label(b, home);
  await expect
    .poll(() => client.list(EventsEvent, { namespace: home }))
    .toMatchObject([{ reason: "NameTaken" }]);
  await client.patch(Secret, at(home), { merge: { stringData: { password: "two" } } });
  await expect.poll(passwords).toEqual(["two", "two", "theirs"]);

  await client.delete(Secret, at(b));
  await expect.poll(passwords).toEqual(["two", "two", "two"]);
  await label(a, null);
  await expect.poll(passwords).toEqual(["two", undefined, "two"]);

  await client.delete(Secret, at(home));
  await expect.poll(passwords).toEqual([undefined, undefined, undefined]);
  expect(refusals()).toEqual([]);
});
