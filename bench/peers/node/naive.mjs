// A naive client: it fetches pages, calls JSON.parse and fills a Map, with none of the rest that a cache needs.
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { assignment, begin } from "./measure.mjs";

const { clusters, users } = JSON.parse(readFileSync(process.env.KUBECONFIG, "utf8"));
const { server, "certificate-authority-data": ca } = clusters[0].cluster;
const options = {
  ca: Buffer.from(ca, "base64"),
  headers: { authorization: `Bearer ${users[0].user.token}` },
};
const { path, job } = assignment();
const request = (query) =>
  new Promise((resolve) => get(`${server}${path}?${new URLSearchParams(query)}`, options, resolve));

const measure = begin();
const objects = new Map();
let metadata = {};
do {
  const page = await json(await request({ limit: 500, continue: metadata.continue ?? "" }));
  for (const object of page.items) objects.set(object.metadata.uid, object);
  metadata = page.metadata;
} while (metadata.continue);

await measure.synced(() => objects.size);

if (job === "events") {
  const events = await request({ watch: true, resourceVersion: metadata.resourceVersion });
  createInterface(events).on("line", (line) => {
    const { object } = JSON.parse(line);
    objects.set(object.metadata.uid, object);
    measure.countUpdate();
  });
}
