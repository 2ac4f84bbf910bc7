import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "../../client/client.js";
import { loadConfig } from "../../config/load-config.js";
import { abortable } from "../../core/async.js";
import { toError, UsageError } from "../../core/errors.js";
import { type CallOptions, checkOptions } from "../../core/options.js";
import { installCrds } from "./install-crds.js";
import { type Cluster, type ClusterOptions, startOwnCluster } from "./start-cluster.js";

/** Test runners hand their environment to the workers that they start. It holds a path, and no credential. */
const socketVariable = "KEELSON_TEST_CLUSTER";

/** Each request is a line that lists the CRDs just installed, and this is the answer. */
interface Answer {
  readonly kubeconfigPath: string;
  readonly hasControllerManager: boolean;
  readonly kubernetesControllers?: readonly string[] | undefined;
  readonly error?: string;
}

/** Like `startCluster`, for a runner's global setup. Sandboxes and `joinCluster` find it from any worker. */
export async function shareCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const cluster = await startOwnCluster(options);
  const { kubeconfigPath, hasControllerManager, kubernetesControllers, controlPlane } = cluster;
  const serve = async (socket: Socket) => {
    const answer: Answer = { kubeconfigPath, hasControllerManager, kubernetesControllers };
    try {
      await controlPlane.collectGarbageOf(JSON.parse(await firstLine(socket)) as string[]);
      socket.end(`${JSON.stringify(answer)}\n`);
    } catch (error) {
      socket.end(`${JSON.stringify({ ...answer, error: toError(error).message })}\n`);
    }
  };
  const server = createServer((socket) => void serve(socket.on("error", () => socket.destroy())));
  const path = join(controlPlane.folder, "share");
  const stop = async () => {
    if (process.env[socketVariable] === path) Reflect.deleteProperty(process.env, socketVariable);
    server.close();
    await cluster.stop();
  };
  try {
    await once(server.listen(path), "listening");
  } catch (error) {
    await stop();
    throw error;
  }
  process.env[socketVariable] = path;
  return { ...cluster, stop, [Symbol.asyncDispose]: stop };
}

/** Connects to the cluster that `shareCluster` started. Its `stop` closes only this connection. */
export async function joinCluster(options: CallOptions = {}): Promise<Cluster> {
  checkOptions("joinCluster", options, ["signal"]);
  const path = process.env[socketVariable];
  if (!path) {
    throw new UsageError(
      "No test cluster is shared. Call shareCluster() in your runner's global setup, " +
        "or pass one from startCluster() as the option cluster.",
    );
  }
  const { kubeconfigPath, hasControllerManager, kubernetesControllers } = await ask(path, [], options.signal);
  const config = await loadConfig({ kubeconfig: kubeconfigPath });
  const client = new Client({ config });
  const stop = () => client.close();
  return {
    config,
    kubeconfigPath,
    client,
    hasControllerManager,
    kubernetesControllers,
    async install(sources, installOptions = {}) {
      checkOptions("install", installOptions, ["signal"]);
      const { signal } = installOptions;
      await ask(path, await installCrds(client, [sources].flat(), signal), signal);
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}

async function ask(path: string, crds: readonly string[], signal: AbortSignal | undefined): Promise<Answer> {
  const socket = connect(path);
  socket.write(`${JSON.stringify(crds)}\n`);
  const reply = firstLine(socket).catch((cause: unknown) => {
    throw new Error(`The shared test cluster that ${socketVariable} names has stopped.`, { cause });
  });
  const answer = JSON.parse(await abortable(reply, signal).finally(() => socket.destroy())) as Answer;
  if (answer.error) throw new Error(answer.error);
  return answer;
}

function firstLine(socket: Socket): Promise<string> {
  return new Promise((resolve, reject) => {
    createInterface({ input: socket }).once("line", resolve).on("error", reject);
    socket.on("error", reject).on("close", () => reject(new Error("The connection closed.")));
  });
}
