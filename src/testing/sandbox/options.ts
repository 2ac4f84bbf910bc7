import { UsageError } from "../../core/errors.js";
import { isDictionary, isRecord } from "../../core/json.js";
import { isLabelValue, isQualifiedName } from "../../core/labels.js";
import type { Logger } from "../../core/logger.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { checkPermissions, type Permission } from "../../core/permissions.js";
import { checkWebhooks, type Webhook } from "../../webhook/webhook.js";
import type { CrdSource } from "../control-plane/crd-sources.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { checkKubeletHandlers, type KubeletHandlers } from "../kubelet/handlers.js";
import type { Controllers, SandboxManagerOptions } from "./operator.js";
import type { SettleOptions } from "./settle.js";
import type { SandboxMemberOptions } from "./surroundings.js";

/** The options of `startSandbox`. */
export interface SandboxOptions<Member extends string = string> {
  /**
   * What `manager.add` takes, or a function that gives it anew at each start of the operator and may also add
   * handlers. Default: none.
   * @shown (Controller | Task | Server)[] | (({ manager, namespace }) => (Controller | Task | Server)[])
   */
  readonly controllers?: Controllers | undefined;
  /**
   * Validators and mutators. They review the namespaces that the manager watches in the home cluster, even while it is
   * down. Their `ctx.client` is the sandbox's `client`. Default: none.
   */
  readonly webhooks?: readonly Webhook[] | undefined;
  /** Gives the sandbox a Node, whose exec, attach, logs and forwarded ports these answer. Default: no Node. */
  readonly kubelet?: KubeletHandlers | undefined;
  /**
   * Runs the operator with only the RBAC that `keelson manifests` would generate, and fails the test if it asks for
   * more. `permissions` stands for the export of that name. Default: false, so it runs as an administrator.
   *
   * The next `settle`, or else `stop`, reports a refusal. A `controllers` function is called once more, on a manager
   * that never starts, to see what it declares. Webhooks still act as the administrator. Roles in other namespaces are
   * removed at the stop, but a namespace that was made for one stays.
   */
  readonly rbac?: boolean | { readonly permissions?: readonly Permission[] | undefined } | undefined;
  /** CRDs to install first. Resources that controllers declare need no mention. Default: none. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** The control plane, from `startCluster`. Default: the one that `shareCluster` started. */
  readonly cluster?: Cluster | undefined;
  /** The clusters of the operator's fleet, by name. They replace the sources in `manager.fleet`. Default: no fleet. */
  readonly members?: Readonly<Record<Member, SandboxMemberOptions>> | undefined;
  /**
   * Options for `new Manager`. It watches only the sandbox's namespace, unless `namespace` says otherwise. Its `logger`
   * is ignored in favour of the sandbox's.
   * @shown Omit<ManagerOptions, "config" | "client" | "cache">
   */
  readonly manager?: SandboxManagerOptions | undefined;
  /** Receives the log of the operator and its webhooks. Default: warnings and errors go to standard error. */
  readonly logger?: Logger | undefined;
  /** Abandons the start. */
  readonly signal?: AbortSignal | undefined;
}

const optionNames = [
  "controllers",
  "webhooks",
  "kubelet",
  "rbac",
  "crds",
  "cluster",
  "members",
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
  const { controllers = [], webhooks = [], crds = [], manager = {}, rbac = false } = options;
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
  if (options.kubelet !== undefined) checkKubeletHandlers(where, options.kubelet);
  if (typeof rbac !== "boolean") {
    checkOptions(`${where}: rbac`, rbac, ["permissions"]);
    checkPermissions(`${where}: rbac`, rbac.permissions ?? []);
  }
  if (!Array.isArray(crds)) throw new UsageError(`${where}: crds must be an array.`);
  if (!isRecord(manager)) throw new UsageError(`${where}: manager must be options for new Manager.`);
  const taken = ["config", "client", "cache"].find((name) => name in manager);
  if (taken) throw new UsageError(`${where}: the sandbox sets manager.${taken} itself. Remove it.`);
  if (options.members !== undefined) checkMembers(where, options.members);
}

function checkMembers(where: string, members: NonNullable<SandboxOptions["members"]>): void {
  if (!isDictionary(members))
    throw new UsageError(`${where}: members must have options for each name, like { east: {}, west: {} }.`);
  for (const [name, member] of Object.entries(members)) {
    if (!/^[\w.-]{1,63}$/.test(name))
      throw new UsageError(`${where}: a member's name must be up to 63 letters, digits, "_", "." and "-".`);
    const place = `${where}: members.${name}`;
    checkOptions(place, member, ["labels", "cluster", "crds", "joined"]);
    const { labels = {}, cluster, crds = [], joined = true } = member;
    checkMemberLabels(place, labels);
    if (cluster !== undefined && typeof (cluster as Partial<Cluster> | null)?.install !== "function")
      throw new UsageError(`${place}: cluster must be what \`await startCluster()\` gives.`);
    if (!Array.isArray(crds)) throw new UsageError(`${place}: crds must be an array.`);
    if (typeof joined !== "boolean") throw new UsageError(`${place}: joined must be true or false.`);
  }
}

export function checkMemberLabels(where: string, labels: unknown): void {
  const isLabel = ([key, value]: [string, unknown]) =>
    isQualifiedName(key) && typeof value === "string" && isLabelValue(value);
  if (!isDictionary(labels) || !Object.entries(labels).every(isLabel))
    throw new UsageError(
      `${where}: labels must be a plain object of Kubernetes labels, like { region: "eu" }.`,
    );
}

export function checkSettleOptions(where: string, options: SettleOptions): void {
  checkOptions(where, options, ["timeoutMs", "signal"]);
  checkNumber(where, "timeoutMs", options.timeoutMs);
}
