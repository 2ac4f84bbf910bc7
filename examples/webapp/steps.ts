import { setTimeout } from "node:timers/promises";
import { type Client, findCondition } from "keelson";
import { Deployment, Secret, Service } from "keelson/kinds";
import { dns } from "./dns.js";
import { hostOf, WebApp } from "./operator.js";

const patienceMs = 60_000;

interface Tour {
  readonly client: Client;
  readonly namespace: string;
  readonly say: (line: string) => void;
  readonly signal: AbortSignal;
}

/** Plays a user against a running WebApp operator. It throws at the first step that does not happen. */
export async function takeTour({ client, namespace, say, signal }: Tour): Promise<void> {
  const shop = { namespace, name: "shop" };
  const expect = async (outcome: string, hasHappened: () => Promise<unknown>) => {
    const deadline = performance.now() + patienceMs;
    while (!(await hasHappened())) {
      if (performance.now() > deadline)
        throw new Error(`This did not happen within ${patienceMs / 1000} s: ${outcome}`);
      await setTimeout(50, undefined, { signal });
    }
    say(`   ✓ ${outcome}`);
  };
  const ready = async () => findCondition(await client.get(WebApp, shop), "Ready");

  say("\n1. Create the WebApp shop, and then the Secret that it names.");
  const app = await client.create(WebApp, {
    metadata: shop,
    spec: { image: "shop:1", secret: "shop", replicas: 2 },
  });
  await expect(
    "It waits, with the reason SecretMissing",
    async () => (await ready())?.reason === "SecretMissing",
  );
  await client.create(Secret, { metadata: shop, stringData: { PASSWORD: "first" } });
  await expect("The Secret wakes it, and it becomes Ready", async () => (await ready())?.status === "True");

  say("\n2. Delete its Service.");
  const lost = await client.get(Service, shop);
  await client.delete(Service, shop);
  await expect("The Service comes back", async () => {
    const service = await client.get(Service, shop);
    return service && service.metadata.uid !== lost?.metadata.uid;
  });

  say("\n3. Change the Secret.");
  const template = async () => JSON.stringify((await client.get(Deployment, shop))?.spec?.template);
  const before = await template();
  await client.patch(Secret, shop, { merge: { stringData: { PASSWORD: "second" } } });
  await expect("The Deployment rolls", async () => (await template()) !== before);

  say("\n4. Delete the WebApp.");
  await expect(`It has the DNS record ${hostOf(app)}`, () => Promise.resolve(dns.has(hostOf(app))));
  await client.delete(WebApp, shop);
  await expect("The finalizer removes the record, and lets the WebApp go", async () => {
    return !(await client.get(WebApp, shop)) && !dns.has(hostOf(app));
  });
}
