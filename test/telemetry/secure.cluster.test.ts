import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { ClusterRole, ClusterRoleBinding, ServiceAccount } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../cli/support.js";
import { makeAuthority } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { get, managerIn, scrape } from "./support.js";

const cluster = useCluster();

async function tokenIn(namespace) {
  const metadata = { namespace, name: "scraper" };
  await cluster.client.create(ServiceAccount, { metadata });
  return (await cluster.client.create(ServiceAccount, { metadata, spec: {} }, { subresource: "token" }))
    .status.token;
}

test("only a token that may get /metrics gets them, while probes stay open", async () => {
  const { manager, logger, namespace } = await managerIn(cluster, {
    metrics: { port: 0, secure: true },
    health: { port: 0 },
  });
  const [allowed, other] = [await tokenIn(namespace), await tokenIn(await cluster.namespace())];
  const metadata = { name: namespace };
  await cluster.client.create(ClusterRole, {
    metadata,
    rules: [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }],
  });
  await cluster.client.create(ClusterRoleBinding, {
    metadata,
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: namespace },
    subjects: [{ kind: "Group", name: `system:serviceaccounts:${namespace}` }],
  });
  await manager.start();
  const { metrics, health } = manager.urls;

  await expect.poll(async () => (await scrape(metrics, allowed)).body).toContain("process_cpu_seconds_total");
  expect(await scrape(metrics)).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } });
  expect((await scrape(metrics, "not-a-token")).status).toBe(401);
  expect((await scrape(metrics, other)).status).toBe(403);
  await expect(get(metrics.replace("https", "http"))).rejects.toThrow("fetch failed");
  expect((await get(`${health}/healthz`)).status).toBe(200);
  expect(logger.text()).not.toContain(allowed);

  // A caller that never begins its handshake does not hold up the stop.
  const silent = connect(Number(new URL(metrics).port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => silent.destroy());
  await once(silent, "connect");
  await manager.stop();
});

test("a given certificate is served, and a manager that may not review tokens lets nobody in", async () => {
  const authority = await makeAuthority();
  const folder = await temporaryFolder(await authority.issue("metrics", ["127.0.0.1"]));
  const secure = { certFile: join(folder, "cert"), keyFile: join(folder, "key") };
  const token = await tokenIn(await cluster.namespace());
  const config = { ...cluster.config, user: { token } };
  const { manager, logger } = await managerIn(cluster, { config, metrics: { port: 0, secure } });
  await manager.start();
  expect((await scrape(manager.urls.metrics, token, authority.cert)).status).toBe(503);
  expect(logger.text("error")).toMatch(/tokenreviews.*forbidden/);
  expect(logger.text()).not.toContain(token);
});

test("a certificate that cannot be read fails the start", async () => {
  const missing = join(await temporaryFolder(), "missing");
  const { manager } = await managerIn(cluster, {
    metrics: { port: 0, secure: { certFile: missing, keyFile: missing } },
  });
  await expect(manager.start()).rejects.toThrow(`Cannot serve ${missing}`);
});
