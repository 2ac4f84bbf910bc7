import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createSecureServer } from "node:http2";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { loadConfigIn } from "../../src/config/load-config.js";
import { listen } from "../client/support.js";

export { clientFor as connect } from "../client/support.js";

export const base64 = (text) => Buffer.from(text).toString("base64");

/** A folder for one test. It stands in for the home folder and the pod's, so nothing ambient is read. */
export async function sandbox() {
  const root = await mkdtemp(join(tmpdir(), "keelson-config-"));
  onTestFinished(() => rm(root, { recursive: true, force: true }));
  const path = (name) => join(root, name);
  const write = async (name, content, options?) => {
    await mkdir(dirname(path(name)), { recursive: true });
    const isText = typeof content === "string" || Buffer.isBuffer(content);
    await writeFile(path(name), isText ? content : JSON.stringify(content, null, 2), options);
    return path(name);
  };
  const load = (options = {}, env = {}) =>
    loadConfigIn({ env, home: () => root, serviceAccountFolder: path("pod") }, options);
  return {
    root,
    path,
    write,
    load,
    loadFile: async (content) => load({ kubeconfig: await write("config", content) }),
  };
}

export function kubeconfig(cluster, user = {}, context = {}) {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "c", cluster }],
    users: [{ name: "u", user }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u", ...context } }],
    "current-context": "x",
  };
}

/** Answers every request with a ConfigMap, or with 401 unless `accepts`, and records who asked. */
export async function startServer({ tls, host = "127.0.0.1", accepts = () => true } = {}) {
  const requests = [];
  const handle = (request, response) => {
    const identity = {};
    for (let at = 0; at < request.rawHeaders.length; at += 2) {
      const name = request.rawHeaders[at].toLowerCase();
      if (/^(authorization|impersonate-)/.test(name))
        (identity[name] ??= []).push(request.rawHeaders[at + 1]);
    }
    const seen = {
      path: request.url.split("?")[0],
      identity,
      client: request.socket.getPeerCertificate?.().subject?.CN,
      serverName: request.socket.servername || undefined,
      gzip: /gzip/.test(request.headers["accept-encoding"] ?? ""),
    };
    requests.push(seen);
    const [code, body] = accepts(seen)
      ? [200, { kind: "ConfigMap", metadata: { name: "probe", uid: "1", resourceVersion: "1" } }]
      : [
          401,
          { kind: "Status", status: "Failure", code: 401, reason: "Unauthorized", message: "Unauthorized" },
        ];
    request.resume();
    response.writeHead(code, { "content-type": "application/json" });
    response.end(JSON.stringify({ apiVersion: "v1", ...body }));
  };
  const server = tls
    ? createSecureServer({ allowHTTP1: true, requestCert: true, rejectUnauthorized: false, ...tls }, handle)
    : createServer(handle);
  const { port, cut: dropConnections } = await listen(server, host);
  const url = `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`;
  return { url, port, requests, server, dropConnections };
}

/** Runs kubectl with only the given environment. Resolves to its output, or to `undefined` if it fails. */
export function runKubectl(kubectl, args, env) {
  return new Promise((resolve, reject) => {
    const child = execFile(kubectl, args, { env }, (error, stdout) => {
      if (error && typeof error.code !== "number") reject(error);
      else resolve(error ? undefined : stdout);
    });
    child.stdin.end();
  });
}

export const execV1 = "client.authentication.k8s.io/v1";

/** A plugin that logs each run and then prints whatever `print` or `grant` last set. */
export async function scriptPlugin(box) {
  const script = `#!/bin/sh\nprintf '%s\\n' "$KUBERNETES_EXEC_INFO" >> "$0.runs"\nexec /bin/cat "$0.output"\n`;
  const command = await box.write("bin/plugin", script, { mode: 0o755 });
  const print = (output) => box.write("bin/plugin.output", output);
  return {
    exec: { apiVersion: execV1, command, interactiveMode: "Never" },
    print,
    grant: (status) => print({ apiVersion: execV1, kind: "ExecCredential", status }),
    async runs() {
      const log = await readFile(`${command}.runs`, "utf8").catch(() => "");
      return log.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
    },
  };
}
