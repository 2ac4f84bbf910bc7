import { createSecureServer } from "node:http2";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { maxHeaderBytes } from "../../client/transport/exchange.js";
import type { Config } from "../../config/config.js";
import { loadConfig, resolveConfig } from "../../config/load-config.js";
import { openCredentials } from "../../config/credentials/open-credentials.js";
import { type Clock, systemClock } from "../../core/clock.js";
import { UsageError } from "../../core/errors.js";
import { checkOptions } from "../../core/options.js";
import { defaultLogger } from "../../logging/default-logger.js";
import { writeKubeconfig } from "../kubeconfig.js";
import { Supervisor } from "../supervisor.js";
import { issueCertificate } from "../../webhook/certificates/issue.js";
import { Faults } from "./faults.js";
import { Forwarder } from "./forwarder.js";
import type { NameSwap } from "./name-swap.js";
import { Network } from "./network.js";
import { Relay } from "./relay.js";
import { Upstream } from "./upstream.js";

/** The options of `startRelay`. */
export interface RelayOptions {
  /** `false` makes callers speak HTTP/1.1, as some proxies do. Default: true, which offers both. */
  readonly http2?: boolean | undefined;
  /** @internal */
  readonly clock?: Clock | undefined;
  /** @internal A private place for the kubeconfig that somebody else removes. It saves starting a process. */
  readonly kubeconfigPath?: string | undefined;
  /** @internal The server sees these names exchanged. The faults for watches do nothing on such a relay. */
  readonly swap?: NameSwap | undefined;
}

/**
 * Starts a relay on loopback in front of the cluster that `config` names. Give the relay's `config` to the operator,
 * and call `stop` afterwards.
 *
 * The relay uses TLS. Its `config` holds a random token that stands for the identity in the given one. Any other
 * token, such as a service account's, goes to the server unchanged, and a caller with none is anonymous.
 */
export async function startRelay(config: Config, options: RelayOptions = {}): Promise<Relay> {
  checkOptions("startRelay", options, ["http2", "clock", "kubeconfigPath", "swap"]);
  // Without this check, a missing config would mean whichever cluster the user's own kubeconfig names.
  if (typeof (config as Partial<Config> | undefined)?.server !== "string") {
    throw new UsageError("startRelay: pass the config of the cluster to relay to, such as cluster.config.");
  }
  if (config.proxyUrl) throw new UsageError("startRelay: the relay cannot use a proxy. Remove proxyUrl.");
  const { http2 = true, clock = systemClock } = options;
  const target = await resolveConfig(config);
  const upstream = new Upstream(
    target,
    openCredentials(target, { clock: systemClock, logger: defaultLogger() }),
  );
  const faults = new Faults();
  const forwarder = new Forwarder(upstream, faults, clock, options.swap);

  // Clients send credentials only over TLS.
  const tls = await issueCertificate(["127.0.0.1"], systemClock.date());
  const handle = forwarder.handle.bind(forwarder);
  const listener = http2
    ? createSecureServer(
        { ...tls, allowHTTP1: true, maxSessionMemory: 1000, maxSendHeaderBlockLength: maxHeaderBytes },
        handle,
      )
    : createServer({ ...tls, keepAliveTimeout: 0 }, handle);
  // An exec's command is in its URL. The HTTP/2 server has no option for the limit of its HTTP/1.1 side.
  Object.assign(listener, { maxHeaderSize: maxHeaderBytes });
  const network = new Network(listener.on("upgrade", forwarder.handleUpgrade.bind(forwarder)));
  const supervisor = options.kubeconfigPath
    ? undefined
    : await Supervisor.start(join(tmpdir(), "keelson-relay-"));
  const close = async () => {
    forwarder.close();
    await Promise.all([network.close(), supervisor?.close()]);
  };
  try {
    const server = `https://127.0.0.1:${await network.listen()}`;
    const kubeconfigPath = options.kubeconfigPath ?? join(supervisor?.folder ?? "", "kubeconfig");
    await writeKubeconfig(kubeconfigPath, {
      server,
      ca: tls.cert,
      token: upstream.token,
      namespace: target.namespace,
    });
    const relayed = await loadConfig({ kubeconfig: kubeconfigPath });
    return new Relay({ config: relayed, kubeconfigPath, faults, forwarder, network, close });
  } catch (error) {
    await close();
    throw error;
  }
}
