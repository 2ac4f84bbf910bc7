import { createHash } from "node:crypto";
import { mkdir, mkdtemp, readFile, readdir, rm, utimes, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { create } from "tar";
import { expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { cacheFolder, findBinaries } from "../../src/testing/control-plane/binaries.js";
import { installBinaries } from "../../src/testing/control-plane/install-binaries.js";
import { authority, listen } from "../client/support.js";
import { startProxy } from "../config/proxies.js";
import { isRunning, runProgram } from "./processes.js";

async function scratch() {
  const folder = await mkdtemp(join(tmpdir(), "keelson-test-"));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

async function writePrograms(folder, names, script = "") {
  await mkdir(folder, { recursive: true });
  for (const name of names) await writeFile(join(folder, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
  return folder;
}

/**
 * A machine with an empty cache and PATH, and a loopback server that publishes envtest archives. Like GitHub, the
 * server redirects a download. With `hosts` it uses TLS under those two names, which only a proxy can reach.
 */
async function freshMachine({ hash = undefined, version = "v1.34.10", hosts = undefined } = {}) {
  const root = await scratch();
  await writePrograms(join(root, "controller-tools/envtest"), ["etcd", "kube-apiserver", "kubectl", "other"]);
  await create({ gzip: true, cwd: root, file: join(root, "archive") }, ["controller-tools"]);
  const archive = await readFile(join(root, "archive"));
  const requests = [];
  const answer = ({ url }, reply) => {
    requests.push(url);
    const location = {
      "/right.tar.gz": `${hosts ? `https://${hosts[1]}` : ""}/blob?signed`,
      "/loop": "/loop",
    }[url];
    if (location) return void reply.writeHead(302, { location }).end();
    const body = { "/index.yaml": index, "/blob?signed": archive }[url];
    reply.writeHead(body ? 200 : 404, { connection: "close" }).end(body);
  };
  const { port } = await listen(
    hosts ? createTlsServer(await authority.issue("archives", hosts), answer) : createServer(answer),
  );
  const base = hosts ? `https://${hosts[0]}` : `http://127.0.0.1:${port}`;
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const release = (name, file) => ({
    [name]: {
      [`envtest-${name}-${platform}.tar.gz`]: {
        hash: hash ?? createHash("sha512").update(archive).digest("hex"),
        selfLink: `${base}/${file}.tar.gz`,
      },
    },
  });
  const others = version.startsWith("v1.34.") && release("v1.34.9", "older");
  const index = stringify({
    releases: { ...others, ...release(version, "right"), ...release("v1.35.0", "newer") },
  });

  const env = { XDG_CACHE_HOME: join(root, "cache"), PATH: join(root, "path") };
  const progress = [];
  const options = { env, envtestIndexUrl: `${base}/index.yaml` };
  const install = (more = {}) =>
    installBinaries({ ...options, onProgress: (line) => progress.push(line), ...more });
  const cache = cacheFolder(env);
  const conda = (script) => writePrograms(env.PATH, ["micromamba"], `PATH=/usr/bin:/bin\n${script}`);
  return {
    root,
    base,
    port,
    requests,
    env,
    options,
    progress,
    install,
    cache,
    conda,
    cacheRoot: () => readdir(dirname(cache)),
  };
}

test("prefers KUBEBUILDER_ASSETS to PATH, and PATH to the cache", async () => {
  const { root, env, cache } = await freshMachine();
  const both = ["etcd", "kube-apiserver"];
  await writePrograms(env.PATH, ["etcd"]);
  expect(await findBinaries(env)).toBeUndefined();
  await writePrograms(cache, both);
  expect((await findBinaries(env)).etcd).toBe(join(cache, "etcd"));
  await writePrograms(env.PATH, both);
  expect((await findBinaries(env)).etcd).toBe(join(env.PATH, "etcd"));

  const withAssets = { ...env, KUBEBUILDER_ASSETS: join(root, "assets") };
  await expect(findBinaries(withAssets)).rejects.toThrow(/KUBEBUILDER_ASSETS .* lacks/);
  await writePrograms(join(root, "assets"), both);
  expect(await findBinaries(withAssets)).toMatchObject({
    etcd: join(root, "assets/etcd"),
    controllerManager: undefined,
  });
});

test("two first runs at once both get the newest archive of the pinned version", async () => {
  const { env, install, cache, cacheRoot, progress } = await freshMachine();
  const [first, second] = await Promise.all([install(), install()]);
  expect(first).toEqual(second);
  expect(await findBinaries(env)).toEqual(first);
  expect(await readdir(cache)).toEqual(["etcd", "kube-apiserver", "kubectl"]);
  expect(await cacheRoot()).toHaveLength(1);
  expect(progress.join("\n")).toMatch(/Installing[^]*right\.tar\.gz[^]*Installed/);
});

test("repairs a damaged cache and removes what a crashed machine left", async () => {
  const { install, cache, cacheRoot } = await freshMachine();
  await writePrograms(cache, ["etcd"]);
  await utimes(await writePrograms(join(dirname(cache), "installing-old"), ["etcd"]), 0, 0);
  expect((await install()).apiServer).toBe(join(cache, "kube-apiserver"));
  expect(await cacheRoot()).toHaveLength(1);
});

test("installs nothing after a wrong checksum, a missing version or a missing index", async () => {
  const tampered = await freshMachine({ hash: "00" });
  await expect(tampered.install()).rejects.toThrow(/SHA-512[^]*KUBEBUILDER_ASSETS/);
  await expect(tampered.install({ envtestIndexUrl: `${tampered.base}/gone` })).rejects.toThrow("HTTP 404");
  await expect(tampered.install({ envtestIndexUrl: `${tampered.base}/loop` })).rejects.toThrow("redirect");
  expect(await tampered.cacheRoot()).toEqual([]);
  await expect((await freshMachine({ version: "v1.33.0" })).install()).rejects.toThrow("lists no archive");
});

test("asks conda for the pinned version from conda-forge alone, and shows its failures", async () => {
  const { root, base, requests, install, conda, cache } = await freshMachine();
  await conda("echo no such package; exit 3");
  await expect(install({ envtestIndexUrl: `${base}/gone` })).rejects.toThrow(
    /micromamba failed \(exit code 3\)[^]*no such package[^]*HTTP 404[^]*KUBEBUILDER_ASSETS/,
  );

  await conda(
    `echo "$@" > ${root}/args; mkdir -p "$4/bin"; cd "$4/bin"; touch etcd kube-apiserver kubelet; chmod +x *`,
  );
  await install();
  expect(await readFile(join(root, "args"), "utf8")).toContain(
    "--override-channels --channel conda-forge kubernetes-server=1.34 ",
  );
  expect(await readdir(cache)).toEqual(["etcd", "kube-apiserver"]);
  expect(requests).toEqual(["/gone"]);
});

test.each([
  ["has no etcd for this machine", "echo etcd does not exist; exit 1", /etcd does not exist/],
  [
    "has a package without the API server",
    `mkdir -p "$4/bin"; cd "$4/bin"; touch etcd etcdctl; chmod +x *`,
    /lack etcd or kube-apiserver/,
  ],
])("where conda-forge %s, the envtest archive is installed", async (_, script, reason) => {
  const { install, conda, cache, progress } = await freshMachine();
  await conda(script);
  expect((await install()).apiServer).toBe(join(cache, "kube-apiserver"));
  // Nothing of conda's is mixed in.
  expect(await readdir(cache)).toEqual(["etcd", "kube-apiserver", "kubectl"]);
  expect(progress.join("\n")).toMatch(reason);
  expect(progress.join("\n")).toMatch(/no kube-controller-manager/);
});

test("behind HTTPS_PROXY, the index and the archive come through the proxy, whose password is not shown", async () => {
  const hosts = ["index.test", "blobs.test"];
  const { root, port, env, options, conda, cache } = await freshMachine({ hosts });
  await conda("exit 1");
  const proxy = await startProxy("http", { toPort: port, login: "me:hunter2" });
  // Only a new process reads this variable.
  await writeFile(join(root, "ca.pem"), authority.cert);
  vi.stubEnv("NODE_EXTRA_CA_CERTS", join(root, "ca.pem"));
  onTestFinished(() => void vi.unstubAllEnvs());
  const attempts = [
    { HTTPS_PROXY: proxy.url("me:wrong-hunter2") },
    { HTTPS_PROXY: proxy.url(), NO_PROXY: "blobs.test" },
    { HTTPS_PROXY: proxy.url() },
  ].map((variables) => ({ ...options, env: { ...env, ...variables } }));
  const { nextJson, exited } = runProgram(`
    import dns from "node:dns";
    dns.lookup = (host, _, done) => done(new Error("only the proxy can find " + host));
    const { installBinaries } = await import("./src/testing/control-plane/install-binaries.ts");
    for (const options of ${JSON.stringify(attempts)}) {
      const said = [];
      await installBinaries({ ...options, onProgress: (line) => said.push(line) }).catch((error) => said.push(error.message));
      console.log(JSON.stringify(said.join("\\n")));
    }`);

  const [refused, bypassed, installed] = [await nextJson(), await nextJson(), await nextJson()];
  expect(installed).toMatch(/Installed\.$/);
  expect(await readdir(cache)).toEqual(["etcd", "kube-apiserver", "kubectl"]);
  expect(proxy.tunnels.slice(-3)).toEqual(["index.test:443", "index.test:443", "blobs.test:443"]);
  expect(refused).toMatch(/through the proxy 127\.0\.0\.1:\d+.*407/);
  expect(bypassed).toContain("only the proxy can find blobs.test");
  expect(refused + bypassed + installed).not.toContain("hunter2");
  expect(await exited).toEqual([0, null]);
});

test.each(["aborted", "killed"])("an install that is %s leaves no process and no files", async (how) => {
  const { root, options, requests, install, conda, cacheRoot } = await freshMachine();
  await conda(`mkdir -p "$4/bin"; sleep 600 & echo $! > ${root}/pid; wait`);
  const abort = new AbortController();
  const ending =
    how === "aborted"
      ? install({ signal: abort.signal }).catch((error) => error.name)
      : runProgram(`
          const { installBinaries } = await import("./src/testing/control-plane/install-binaries.ts");
          await installBinaries({ ...${JSON.stringify(options)}, onProgress() {} });`);
  const readPid = () => readFile(join(root, "pid"), "utf8").then(Number, () => 0);
  await expect.poll(readPid).toBeGreaterThan(0);
  const pid = await readPid();
  if (how === "killed") {
    ending.child.kill("SIGKILL");
  } else {
    abort.abort();
    expect(await ending).toBe("AbortError");
  }
  await expect.poll(cacheRoot).toEqual([]);
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(requests).toEqual([]);
});
