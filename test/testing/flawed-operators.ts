// Small operators, each with one realistic mistake. `make(true)` gives the corrected form.
import { randomBytes } from "node:crypto";
import { defineController, defineResource, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { z } from "zod";

export const Order = defineResource({
  group: "explore.testing.example.com",
  version: "v1",
  kind: "Order",
  plural: "orders",
  spec: z.object({ size: z.int().default(1) }),
  status: z.object({ note: z.string().optional() }),
});

const order = (size = 1) => ({ metadata: { name: "a" }, spec: { size } });
const place = (t) => t.client.create(Order, order());
const controller = (options) => defineController({ name: "order", for: Order, ...options });

/** A service outside the cluster, with an account for each namespace. */
function provider() {
  const accounts = new Map();
  return (namespace) => accounts.get(namespace) ?? accounts.set(namespace, new Map()).get(namespace);
}

async function placeAndCancel(t) {
  await place(t);
  await t.settle();
  await t.client.delete(Order, "a");
}

/**
 * `foundBy` is the case that shows the mistake, and `says` is part of its report. `cases` is how many exploration
 * derives for the corrected form, and `ignored` lists the fields that differ between that form's clean runs.
 */
export const flawedOperators = [
  {
    flaw: "notes a generated child's name only after creating it",
    foundBy: "crash:create:configmaps:1",
    says: "ConfigMap a-* #2 should not exist",
    cases: 11,
    make: (isFixed) => ({
      scenario: place,
      controllers: [
        controller({
          owns: [ConfigMap],
          async reconcile({ status }, ctx) {
            if (status?.note) return;
            const [existing] = isFixed ? await ctx.owned(ConfigMap) : [];
            const child = existing ?? (await ctx.create(ConfigMap, { metadata: { generateName: "a-" } }));
            ctx.setStatus({ note: child.metadata.name });
          },
        }),
      ],
    }),
  },
  {
    flaw: "takes its first child as proof that it made the second",
    foundBy: "lost-reply:create:configmaps:1",
    says: "ConfigMap second is missing",
    cases: 14,
    make: (isFixed) => ({
      scenario: place,
      controllers: [
        controller({
          owns: [ConfigMap],
          async reconcile(_, ctx) {
            for (const name of ["first", "second"]) {
              if (!(await ctx.get(ConfigMap, name))) await ctx.create(ConfigMap, { metadata: { name } });
              else if (!isFixed) return;
            }
          },
        }),
      ],
    }),
  },
  {
    flaw: "treats every failed write as final",
    foundBy: "lost-reply:create:configmaps:1",
    says: 'Order a: status.note is "failed", but should be "done"',
    cases: 11,
    make: (isFixed) => ({
      scenario: place,
      controllers: [
        controller({
          owns: [ConfigMap],
          async reconcile({ status }, ctx) {
            if (status?.note) return;
            try {
              if (!(await ctx.get(ConfigMap, "a"))) await ctx.create(ConfigMap, { metadata: { name: "a" } });
              ctx.setStatus({ note: "done" });
            } catch (error) {
              if (isFixed) throw error;
              ctx.setStatus({ note: "failed" });
            }
          },
        }),
      ],
    }),
  },
  {
    flaw: "gives a database its password only in the run that stored it",
    foundBy: "crash:create:secrets:1",
    says: "outside: canLogIn is false, but should be true",
    cases: 13,
    ignored: ["Secret a: data.password"],
    make(isFixed) {
      const database = provider();
      return {
        scenario: place,
        outside: async ({ client, namespace }) => ({
          canLogIn: database(namespace).get("password") === (await client.get(Secret, "a")).data.password,
        }),
        controllers: [
          controller({
            owns: [Secret],
            async reconcile({ metadata }, ctx) {
              const stored = await ctx.get(Secret, "a");
              if (stored && !isFixed) return;
              const stringData = { password: randomBytes(12).toString("hex") };
              const { data } = stored ?? (await ctx.create(Secret, { metadata: { name: "a" }, stringData }));
              database(metadata.namespace).set("password", data.password);
            },
          }),
        ],
      };
    },
  },
  {
    flaw: "makes an outside record, and only then notes that it has",
    foundBy: "crash-before:patch:orders/status:1",
    says: "outside: records is 2, but should be 1",
    cases: 8,
    make(isFixed) {
      const records = provider();
      return {
        scenario: place,
        outside: ({ namespace }) => ({ records: records(namespace).size }),
        controllers: [
          controller({
            reconcile({ metadata, status }, ctx) {
              if (status?.note) return;
              records(metadata.namespace).set(isFixed ? metadata.uid : randomBytes(8).toString("hex"), true);
              ctx.setStatus({ note: "recorded" });
            },
          }),
        ],
      };
    },
  },
  {
    flaw: "takes any failed create for one that was not needed",
    foundBy: "refused:create:configmaps:1",
    says: "ConfigMap a has appeared",
    cases: 11,
    make: (isFixed) => ({
      scenario: place,
      controllers: [
        controller({
          owns: [ConfigMap],
          reconcile: (_, ctx) =>
            ctx.create(ConfigMap, { metadata: { name: "a" } }).catch((error) => {
              if (isFixed && error.reason !== "AlreadyExists") throw error;
            }),
        }),
      ],
    }),
  },
  {
    flaw: "counts its children in a cache that may not have them yet",
    foundBy: "lag:configmaps:1",
    says: "ConfigMap a-* #2 should not exist",
    cases: 11,
    make: (isFixed) => ({
      scenario: place,
      controllers({ manager, namespace }) {
        const children = manager.cache.informer(ConfigMap, { namespace });
        const reconcile = async (_, ctx) => {
          const present = isFixed ? await ctx.owned(ConfigMap) : children.list();
          if (present.length === 0) await ctx.create(ConfigMap, { metadata: { generateName: "a-" } });
        };
        return [controller({ owns: [ConfigMap], reconcile })];
      },
    }),
  },
  {
    flaw: "rejects an order for good if it has not yet seen the order's Secret",
    foundBy: "lag:secrets:1",
    says: 'status.note is "rejected", but should be "accepted"',
    cases: 12,
    make: (isFixed) => ({
      async scenario(t) {
        await t.client.create(Secret, { metadata: { name: "a" } });
        await t.settle();
        await place(t);
      },
      controllers: [
        controller({
          reads: [Secret],
          async reconcile({ status }, ctx) {
            if (status?.note === "rejected" && !isFixed) throw new TerminalError("It was rejected.");
            ctx.setStatus({ note: (await ctx.get(Secret, "a")) ? "accepted" : "rejected" });
          },
        }),
      ],
    }),
  },
  {
    flaw: "expects to see every size on the way down",
    foundBy: "unseen:2",
    says: "ConfigMap part-2 should not exist",
    cases: 37,
    make: (isFixed) => ({
      async scenario(t) {
        await t.client.create(Order, order(3));
        for (const size of [2, 1]) {
          await t.settle();
          await t.client.patch(Order, "a", { merge: { spec: { size } } });
        }
      },
      controllers: [
        controller({
          owns: [ConfigMap],
          async reconcile({ spec: { size } }, ctx) {
            for (let at = 0; at < size; at++)
              await ctx.apply(ConfigMap, { metadata: { name: `part-${at}` } });
            if (isFixed) await ctx.prune();
            else if (await ctx.get(ConfigMap, `part-${size}`)) await ctx.delete(ConfigMap, `part-${size}`);
          },
        }),
      ],
    }),
  },
  {
    flaw: "cleans up on the delete event, with no finalizer",
    foundBy: "down:2",
    says: "outside: a is 1, but should be absent",
    cases: 19,
    make(isFixed) {
      const buckets = provider();
      const reconcile = ({ metadata, spec }) => buckets(metadata.namespace).set(metadata.name, spec.size);
      const cleanup = ({ metadata }) => buckets(metadata.namespace).delete(metadata.name);
      return {
        crds: [Order],
        scenario: placeAndCancel,
        outside: ({ namespace }) => buckets(namespace),
        controllers({ manager, namespace }) {
          if (isFixed) return [controller({ reconcile, finalizer: { name: "example.com/bucket", cleanup } })];
          manager.handlers.add(Order, "bucket", (key, object) =>
            object ? reconcile(object) : cleanup({ metadata: { namespace, name: key.split("/")[1] } }),
          );
          return [];
        },
      };
    },
  },
  {
    flaw: "stamps the time on every run",
    foundBy: "clean",
    says: "The operator does not go quiet",
    cases: 7,
    make: (isFixed) => ({
      scenario: place,
      controllers: [
        controller({
          reconcile({ status }, ctx) {
            if (!isFixed || !status?.note) ctx.setStatus({ note: new Date().toISOString() });
          },
        }),
      ],
    }),
  },
];
