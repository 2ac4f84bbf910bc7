import { connect as connectTcp, createServer } from "node:net";
import { ConfigMap } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { Cache } from "../../src/cache/cache.js";
import { startCluster } from "../../src/testing/index.js";
import { connect, sandbox } from "../config/support.js";
import { makeAuthority } from "../support/certificates.js";
import { listen } from "./support.js";

async function whoAmI(client) {
  const body = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
  const reply = await client.request("/apis/authentication.k8s.io/v1/selfsubjectreviews", {
    method: "POST",
    body,
  });
  return (await reply.json()).status.userInfo.username;
}

test("tokens and certificates rotate under a running informer, and old connections close", async () => {
  const [box, authority] = [await sandbox(), await makeAuthority()];
  const cluster = await startCluster({
    apiServer: { args: [`--client-ca-file=${await box.write("clients", authority.cert)}`] },
    controllerManager: false,
  });
  onTestFinished(() => cluster.stop());
  const port = Number(new URL(cluster.config.server).port);
  const way = await listen(
    createServer((socket) => {
      const upstream = connectTcp(port, "127.0.0.1").on("error", () => socket.destroy());
      socket
        .on("close", () => upstream.destroy())
        .pipe(upstream)
        .pipe(socket);
    }),
  );
  const config = { ...cluster.config, server: `https://127.0.0.1:${way.port}`, namespace: "default" };
  let reads = 0;
  const aroundRequest = ({ method, path }, send) => {
    if (method === "GET" && path.endsWith("/configmaps")) reads++;
    return send();
  };
  const client = connect(config, { instruments: { aroundRequest } });
  const derived = client.derive({ userAgent: "derived" });
  const cache = new Cache(client);
  onTestFinished(() => cache.close());
  const informer = cache.informer(ConfigMap, { namespace: "default" });
  await informer.synced;
  await expect.poll(() => cache.sharedInformers[0].health.state).toBe("watching");
  const readsBefore = reads;

  const account = client.derive({ serviceAccount: { name: "robot", create: true } });
  const robot = await whoAmI(account);
  const path = "/api/v1/namespaces/default/serviceaccounts/robot/token";
  const { status } = await (
    await cluster.client.request(path, { method: "POST", body: { spec: {} } })
  ).json();
  const accepted = way.accepted();
  client.rotate({ ...config, user: { token: status.token } });
  expect(await whoAmI(derived)).toBe(robot);
  expect(way.accepted()).toBe(accepted);

  const inFlight = [];
  for (let round = 0; round < 20; round++) {
    const user = await authority.issue(`user-${round}`);
    inFlight.push(whoAmI(client), whoAmI(derived));
    if (round % 2) await new Promise(setImmediate);
    client.rotate({ ...config, user });
    expect(await whoAmI(derived)).toBe(`user-${round}`);
  }
  await Promise.all(inFlight);
  expect(await whoAmI(account)).toBe(robot);

  await cluster.client.create(ConfigMap, { metadata: { name: "later", namespace: "default" } });
  await expect.poll(() => informer.get("later")).toBeDefined();
  expect(reads).toBe(readsBefore);
  // They are the watch's, the service account's and the last certificate's.
  await expect.poll(() => way.sockets.size).toBe(3);
  await cache.close();
  await expect.poll(() => way.sockets.size).toBe(2);

  client.rotate({ ...config, ca: authority.cert });
  await expect(whoAmI(account)).rejects.toThrow("certificate");
}, 120_000);
