import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Logger } from "../../core/logger.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { checkWebhooks, type Webhook } from "../../webhook/webhook.js";
import type { CrdSource } from "../control-plane/crd-sources.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import type { Controllers, SandboxManagerOptions } from "./operator.js";
import type { SettleOptions } from "./settle.js";

export interface SandboxOptions {
  /** What `manager.add` takes, or a function that gives it anew at each start. Default: none. */
  readonly controllers?: Controllers | undefined;
  /** Validators and mutators. They review the namespaces that the manager watches, even while it is down. Default: none. */
  readonly webhooks?: readonly Webhook[] | undefined;
  /** Installed first. Resources that controllers declare need no mention. Default: none. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** Default: the one that `shareCluster` started. */
  readonly cluster?: Cluster | undefined;
  /** For `new Manager`. Default: it watches only the sandbox's namespace. */
  readonly manager?: SandboxManagerOptions | undefined;
  /** Receives the log of the operator and its webhooks. Default: warnings and errors go to standard error. */
  readonly logger?: Logger | undefined;
  /** Abandons the start. */
  readonly signal?: AbortSignal | undefined;
}

const optionNames = [
  "controllers",
  "webhooks",
  "crds",
  "cluster",
  "manager",
  "logger",
  "signal",
] satisfies (keyof SandboxOptions)[];

export function checkSandboxOptions(
  where: string,
  options: SandboxOptions,
  more: readonly string[] = [],
): void {
  checkOptions(where, options, [...optionNames, ...more]);
  const { controllers = [], webhooks = [], crds = [], manager = {} } = options;
  if (!Array.isArray(controllers) && typeof controllers !== "function") {
    throw new UsageError(`${where}: controllers must be an array, or a function that gives one.`);
  }
  checkWebhooks(where, webhooks);
  const converter = webhooks.find(({ registration }) => registration.type === "convert");
  if (converter) {
    throw new UsageError(
      `${where}: the converter of ${converter.name} would serve the whole cluster, and not one sandbox. ` +
        "Run it in a webhookServer where the cluster is started, and register() that.",
    );
  }
  if (!Array.isArray(crds)) throw new UsageError(`${where}: crds must be an array.`);
  if (!isRecord(manager)) throw new UsageError(`${where}: manager must be options for new Manager.`);
  const taken = ["config", "client", "cache", "logger"].find((name) => name in manager);
  if (taken) throw new UsageError(`${where}: the sandbox sets manager.${taken} itself. Remove it.`);
}

export function checkSettleOptions(where: string, options: SettleOptions): void {
  checkOptions(where, options, ["timeoutMs", "signal"]);
  checkNumber(where, "timeoutMs", options.timeoutMs);
}
