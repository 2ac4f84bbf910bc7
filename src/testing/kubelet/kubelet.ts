import { Cache } from "../../cache/cache.js";
import type { Informer } from "../../cache/informer.js";
import type { Client } from "../../client/client.js";
import { toError } from "../../core/errors.js";
import { keyOf } from "../../core/refs.js";
import { Node, Pod } from "../../kinds/core.js";
import type { KubeletHandlers, PodRequest } from "./handlers.js";
import { endPod, hasEnded, type StoredPod, unlessOvertaken } from "./pod-status.js";
import { KubeletServer } from "./server.js";

/** It keeps off the Pods of other tests' DaemonSets, except those that tolerate every taint. */
const taint = { key: "keelson.dev/sandbox", effect: "NoSchedule" } as const;

/** A stand-in for one node's kubelet: a Node, the server that it points to, and the end of its deleted Pods. */
export class Kubelet {
  readonly nodeName: string;
  readonly #client: Client;
  readonly #cache: Cache;
  readonly #pods: Informer<StoredPod>;
  #server: KubeletServer | undefined;
  #failure: Error | undefined;

  /** The client is an administrator's, whose writes count as nobody's. */
  constructor(client: Client, nodeName: string) {
    this.nodeName = nodeName;
    this.#client = client;
    this.#cache = new Cache(client);
    this.#pods = this.#cache.informer(Pod, { fields: { "spec.nodeName": nodeName } });
    this.#pods.subscribe(({ type, object }) => {
      if (type !== "delete" && this.isStopping(object)) this.#finishDeletion(object).catch(this.#fail);
    });
  }

  async start(handlers: KubeletHandlers): Promise<void> {
    const whenPodEnds = (request: PodRequest) => this.#whenPodEnds(request);
    this.#server = await KubeletServer.start({ handlers, whenPodEnds, onFailure: this.#fail });
    // The status comes with the create, because a Node that had no port would stand for port 10250.
    await this.#client.create(Node, {
      metadata: { name: this.nodeName },
      spec: { taints: [taint] },
      status: {
        addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
        daemonEndpoints: { kubeletEndpoint: { Port: this.#server.port } },
        conditions: [{ type: "Ready", status: "True" }],
      },
    });
    await this.#pods.synced;
  }

  /** Whether a Pod has been deleted, and waits for this kubelet to say that its containers have stopped. */
  isStopping({ metadata, spec }: StoredPod): boolean {
    return spec?.nodeName === this.nodeName && Boolean(metadata.deletionGracePeriodSeconds);
  }

  /** Throws the first error of a handler since the last call. */
  throwIfFailed(): void {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
  }

  async stop(): Promise<void> {
    await this.#cache.close();
    try {
      // The Node goes before the port is given up, so the API server never dials another program.
      await this.#client.delete(Node, this.nodeName);
    } catch (error) {
      this.#server?.abandon();
      throw error;
    }
    await this.#server?.close();
    // Kubernetes does the same for a Node that has gone, as nobody could finish deleting its Pods.
    const pods = await this.#client.list(Pod, { fields: { "spec.nodeName": this.nodeName } });
    await Promise.all(pods.map((pod) => this.#remove(pod)));
    this.throwIfFailed();
  }

  async #finishDeletion(pod: StoredPod): Promise<void> {
    // A Pod that a finalizer keeps, such as a Job's, must not seem to be running still.
    if (pod.metadata.finalizers && !hasEnded(pod)) await endPod(this.#client, pod, 143);
    await this.#remove(pod);
  }

  async #remove({ metadata }: StoredPod): Promise<void> {
    const options = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
    await this.#client.delete(Pod, metadata, options).catch(unlessOvertaken);
  }

  #whenPodEnds({ pod, signal }: PodRequest): Promise<void> {
    return new Promise((resolve) => {
      this.#pods.subscribe(
        ({ type, object }) => {
          if (keyOf(object.metadata) === keyOf(pod) && (type === "delete" || hasEnded(object))) resolve();
        },
        { signal },
      );
    });
  }

  readonly #fail = (error: unknown): void => {
    this.#failure ??= toError(error);
  };
}
