import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, readdir, rm, utimes, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { create } from "tar";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { cacheFolder, findBinaries } from "../../src/testing/control-plane/binaries.js";
import { installBinaries } from "../../src/testing/control-plane/install-binaries.js";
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

/** A machine with an empty cache and PATH, and a loopback server that publishes envtest archives. */
async function freshMachine({ hash = undefined, version = "v1.34.10" } = {}) {
  const root = await scratch();
  await writePrograms(join(root, "controller-tools/envtest"), ["etcd", "kube-apiserver", "kubectl", "other"]);
  await create({ gzip: true, cwd: root, file: join(root, "archive") }, ["controller-tools"]);
  const archive = await readFile(join(root, "archive"));
  const server = createServer((request, reply) => {
    const body = { "/index.yaml": index, "/right.tar.gz": archive }[request.url];
    reply.writeHead(body ? 200 : 404, { connection: "close" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const base = `http://127.0.0.1:${server.address().port}`;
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
  expect(await tampered.cacheRoot()).toEqual([]);
  await expect((await freshMachine({ version: "v1.33.0" })).install()).rejects.toThrow("lists no archive");
});

test("asks conda for the pinned version from conda-forge alone, and shows its failures", async () => {
  const { root, install, conda, cache } = await freshMachine();
  await conda("echo no such package; exit 3");
  await expect(install()).rejects.toThrow(/micromamba failed \(exit code 3\)[^]*no such package/);

  await conda(
    `echo "$@" > ${root}/args; mkdir -p "$4/bin"; cd "$4/bin"; touch etcd kube-apiserver kubelet; chmod +x *`,
  );
  await install();
  expect(await readFile(join(root, "args"), "utf8")).toContain(
    "--override-channels --channel conda-forge kubernetes-server=1.34 ",
  );
  expect(await readdir(cache)).toEqual(["etcd", "kube-apiserver"]);
});

test.each(["aborted", "killed"])("an install that is %s leaves no process and no files", async (how) => {
  const { root, options, install, conda, cacheRoot } = await freshMachine();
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
});
