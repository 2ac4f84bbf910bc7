import { explore, startSandbox } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { recordingLogger } from "../../test/support/recording-logger.js";
import { QueueSet, queueSetsIn } from "./operator.js";
import { startPretendService } from "./pretend-service.js";
import { QueueService } from "./service.js";

const sample = new URL("sample.yaml", import.meta.url);
let pretend;
beforeAll(async () => {
  pretend = await startPretendService();
});
afterAll(() => pretend.stop());

/** Each sandbox has an account of its own. The lag is far above the service's, which a busy machine stretches. */
const optionsWith = (Client = QueueService) => ({
  controllers: ({ namespace }) => [queueSetsIn(new Client({ url: pretend.urlOf(namespace), lagMs: 1000 }))],
  rbac: true,
});

const edit = (t, spec) => t.client.patch(QueueSet, "shop", { merge: { spec } });
const statusOf = async (t) => (await t.client.get(QueueSet, "shop"))?.status;
const stalled = async (t) => (await statusOf(t)).conditions.find(({ type }) => type === "Stalled")?.message;
const hoursIn = ({ queues }) => queues.map(({ name, retentionHours }) => `${name} ${retentionHours}`).sort();
const idsIn = ({ queues }) => Object.fromEntries(queues.map(({ name, id }) => [name, id]));
const count = ({ requests }, request) => requests.filter((each) => each === request).length;
const addLegacy = (account, namespace) =>
  account.add({ name: "legacy", retentionHours: 1, tags: { namespace } });

async function running(habits = {}) {
  const t = await startSandbox({ ...optionsWith(), logger: recordingLogger() });
  const account = Object.assign(pretend.account(t.namespace), { burst: Infinity }, habits);
  await t.load(sample);
  await t.settle();
  return Object.assign(t, { account });
}

test("queues are made, updated and pruned, and their owner stays until they have gone", async () => {
  await using t = await running();
  const { orders } = idsIn(t.account);
  expect(hoursIn(t.account)).toEqual(["mail 24", "orders 72"]);
  expect(await statusOf(t)).toMatchObject({ ids: idsIn(t.account), conditions: [{ status: "True" }] });

  await edit(t, { queues: { orders: { retentionHours: 1 }, mail: null } });
  await t.settle();
  expect((await statusOf(t)).ids).toEqual({ orders });
  await expect.poll(() => hoursIn(t.account)).toEqual(["orders 1"]);

  t.account.deleteMs = 600;
  await t.client.delete(QueueSet, "shop");
  await expect.poll(() => statusOf(t)).toBeUndefined();
  expect([t.account.queues, count(t.account, "POST 200")]).toEqual([[], 2]);
});

test("a converged poll only reads, and one that finds drift or a lost queue mends it", async () => {
  await using t = await running();
  const [orders, mail] = t.account.queues;
  t.relay.clearRequests();
  t.account.requests.length = 0;
  await t.advance(72_000);
  expect([t.relay.requests({ verb: "write" }), t.account.requests]).toEqual([[], ["GET 200"]]);

  orders.retentionHours = 5;
  t.account.remove(mail.id);
  await t.advance(72_000);
  expect(hoursIn(t.account)).toEqual(["mail 24", "orders 72"]);
  expect((await statusOf(t)).ids).toEqual(idsIn(t.account));
});

test("a create whose reply is cut after the service acted is not repeated", async () => {
  await using t = await running({ repliesToCut: 2, showMs: 600 });
  expect([t.account.repliesToCut, count(t.account, "POST 200")]).toEqual([0, 2]);
  expect((await statusOf(t)).ids).toEqual(idsIn(t.account));
});

test("a refused request is not tried again before its Retry-After", async () => {
  await using t = await running();
  Object.assign(t.account, { burst: 1 }).requests.length = 0;
  await edit(t, { queues: { orders: { retentionHours: 1 }, mail: { retentionHours: 1 } } });
  await expect.poll(() => t.account.requests).toContain("PATCH 429");
  t.account.burst = Infinity;
  await t.settle();
  expect(hoursIn(t.account)).toEqual(["mail 1", "orders 1"]);
  expect(t.account.requests.filter((request) => request.endsWith("429"))).toHaveLength(1);
});

test("kept queues outlive their owner, and another adopts one and then takes it along", async () => {
  await using t = await running({ deleteMs: 600 });
  const { orders } = idsIn(t.account);
  await edit(t, { keepQueues: true });
  await t.client.delete(QueueSet, "shop");
  await t.settle();
  expect([await statusOf(t), count(t.account, "DELETE 200")]).toEqual([undefined, 0]);

  const spec = { queues: { orders: { adopt: orders, retentionHours: 2 } } };
  await t.client.create(QueueSet, { metadata: { name: "shop" }, spec });
  await t.settle();
  expect([(await statusOf(t)).ids, hoursIn(t.account)]).toEqual([{ orders }, ["mail 24", "orders 2"]]);

  await t.client.delete(QueueSet, "shop");
  await expect.poll(() => statusOf(t)).toBeUndefined();
  expect(hoursIn(t.account)).toEqual(["mail 24"]);
});

test("another namespace's queue is neither changed nor deleted", async () => {
  await using t = await running();
  await edit(t, { queues: { legacy: { adopt: addLegacy(t.account, "another").id } } });
  await t.settle();
  expect(await stalled(t)).toContain("is not this object's queue/legacy");
  await t.client.delete(QueueSet, "shop");
  await t.settle();
  expect(hoursIn(t.account)).toEqual(["legacy 1"]);
});

function outside({ namespace }) {
  const account = pretend.account(namespace);
  return { queues: hoursIn(account), duplicates: account.duplicates };
}

test("the operator survives exploration under its generated RBAC", { timeout: 900_000 }, async () => {
  const accounts = [];
  const { passed } = await explore({
    ...optionsWith(),
    async scenario(t) {
      const account = pretend.account(t.namespace);
      accounts.push(account);
      await t.load(sample);
      await edit(t, { queues: { legacy: { adopt: addLegacy(account, t.namespace).id } } });
      await t.settle();
      await edit(t, { queues: { mail: null } });
      await t.settle();
      await t.client.delete(QueueSet, "shop");
      await t.client.create(QueueSet, { metadata: { name: "blog" }, spec: { queues: { posts: {} } } });
    },
    outside,
    concurrency: 12,
    onProgress: () => undefined,
  });
  expect(passed).toEqual(
    expect.arrayContaining(["crash:patch:queuesets:1", "crash-before:patch:queuesets:2"]),
  );
  expect([hoursIn(accounts[0]), accounts[0].duplicates]).toEqual([["posts 24"], []]);
  expect(accounts.flatMap(({ requests }) => requests)).toContain("GET 429");
});

test("exploration sees the duplicate and the leak that a broken find causes", async () => {
  class Blind extends QueueService {
    list = async (tag, ...rest) => (tag === "token" ? [] : super.list(tag, ...rest));
  }
  const exploring = explore({
    ...optionsWith(Blind),
    async scenario(t) {
      // Without `find`, nothing would wait for a slow deletion, and the end state would depend on timing.
      pretend.account(t.namespace).deleteMs = 0;
      await t.load(sample);
      await t.settle();
      await t.client.delete(QueueSet, "shop");
    },
    outside,
    only: "crash-before:patch:queuesets:2",
    onProgress: () => undefined,
  });
  await expect(exploring).rejects.toThrow('outside: duplicates[0] is "mail", but should be absent');
  await expect(exploring).rejects.toThrow('outside: queues[0] is "mail 24", but should be absent');
});
