// The convention: an operator is an ordinary module, and what it exports is what runs.
import { basename } from "node:path";
import { Controller } from "../../controller/define/definition.js";
import { UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual } from "../../core/json.js";
import { describeKind, groupKindOf, groupOf } from "../../core/kind.js";
import { checkFunction } from "../../core/options.js";
import { checkPermissions, type Permission } from "../../core/permissions.js";
import type { Manager } from "../../manager/manager.js";
import { checkManagerOptions, type ManagerOptions } from "../../manager/options.js";
import type { Server } from "../../manager/servers.js";
import type { Task } from "../../manager/tasks.js";
import { isResource } from "../../resource/define-resource.js";
import type { AnyResource } from "../../resource/resource.js";
import { defineConverter } from "../../webhook/converter.js";
import { WebhookServer } from "../../webhook/server.js";
import { Webhook } from "../../webhook/webhook.js";
import { say } from "../exit.js";
import { nameFrom, projectFolderOf, readPackage } from "../package.js";
import { findModule, importModule } from "./import-module.js";
import { moduleArguments } from "./module-arguments.js";

export type Part = Controller | Task | Server;

export interface Operator {
  readonly name: string;
  /** From package.json. */
  readonly version: string | undefined;
  /** The module's own flags, which followed `--`. */
  readonly args: readonly string[];
  readonly resources: readonly AnyResource[];
  readonly parts: readonly Part[];
  readonly webhooks: readonly Webhook[];
  readonly options: ManagerOptions;
  readonly permissions: readonly Permission[];
  readonly setup: ((manager: Manager) => unknown) | undefined;
}

export async function loadOperator(module: string | undefined, name: string | undefined): Promise<Operator> {
  const path = findModule(module);
  const folder = projectFolderOf(path);
  const project = await readPackage(folder);
  if (path.endsWith(".ts") && project.type !== "module") {
    throw new UsageError(`${path} must be an ES module. Run "npm pkg set type=module" in ${folder}.`);
  }
  const args = moduleArguments();
  const { managerOptions = {}, permissions = [], setup, ...rest } = await importModule(path);
  checkModuleOptions(managerOptions);
  checkPermissions(path, permissions);
  if (setup !== undefined) checkFunction(path, "the export setup", setup);

  const values = [...new Set(Object.values(rest).flat())];
  if (values.some(isFromAnotherCopy)) {
    throw new UsageError(
      `${path} uses another copy of keelson than this command. Run the project's own, as from an npm script. ` +
        "If the module is a bundle, leave keelson out of it, as with esbuild's --external:keelson.",
    );
  }
  if (values.some((value) => value instanceof WebhookServer)) {
    throw new UsageError(
      `${path} exports a webhook server. Export the webhooks instead, and they are served.`,
    );
  }
  const webhooks = values.filter((value) => value instanceof Webhook);
  const converted = webhooks.flatMap(({ registration }) =>
    registration.type === "convert" ? registration.resource : [],
  );
  const resources = onePerCrd([...values.filter(isResource), ...converted]);
  const operator = {
    name: name ?? (nameFrom(project.name ?? basename(folder)) || "operator"),
    version: project.version,
    args,
    resources,
    webhooks: withConverters(webhooks, resources),
    parts: values.filter(isPart),
    options: managerOptions,
    permissions,
    setup: setup as Operator["setup"],
  };
  for (const resource of resources) checkRetiredVersions(resource, operator);
  if (operator.parts.length + operator.webhooks.length > 0 || setup) return operator;
  const remedy = 'Write "export const name = defineController(…)".';
  if (resources.length === 0)
    throw new UsageError(`${path} exports no resource, controller, task or webhook. ${remedy}`);
  say(`warning: ${path} exports no controller. ${remedy}`);
  return operator;
}

export async function addTo(manager: Manager, { parts, setup }: Operator): Promise<void> {
  manager.add(...parts);
  await setup?.(manager);
}

function checkModuleOptions(options: unknown): asserts options is ManagerOptions {
  const connection = ["config", "client", "cache"].find((name) => isRecord(options) && name in options);
  if (connection) {
    throw new UsageError(
      `managerOptions cannot have ${connection}. Choose the cluster with --kubeconfig and --context.`,
    );
  }
  checkManagerOptions(options as ManagerOptions);
}

/**
 * A kind from `defineKind`, or from an earlier `defineResource`, does not know that its version is no longer served.
 * Its controller would wait for ever, and its webhook would not be sure to be called.
 */
function checkRetiredVersions(resource: AnyResource, { parts, webhooks }: Operator): void {
  const group = groupOf(resource);
  for (const { name: version } of resource.crd(anywhere).spec.versions.filter(({ served }) => !served)) {
    const retired = describeKind({ apiVersion: `${group}/${version}`, kind: resource.kind });
    const controller = parts
      .filter((part) => part instanceof Controller)
      .find(({ definition: { subject, related } }) =>
        [subject, ...related].some(({ kind, isOptional }) => !isOptional && describeKind(kind) === retired),
      );
    const webhook = webhooks.find(({ registration }) => {
      const [rule] = (registration.type !== "convert" && registration.entry.rules) || [];
      const target = [rule?.apiGroups?.[0], rule?.apiVersions?.[0], rule?.resources?.[0]?.split("/")[0]];
      return jsonEqual(target, [group, version, resource.plural]);
    });
    const user = controller ? `controller "${controller.name}"` : webhook && `webhook "${webhook.name}"`;
    if (user)
      throw new UsageError(
        `The ${user} uses ${retired}, which has served: false. Use a version that is served.`,
      );
  }
}

/** A resource with conversion functions is of no use without its converter. */
function withConverters(webhooks: readonly Webhook[], resources: readonly AnyResource[]): Webhook[] {
  const converters = resources.filter(({ convert }) => convert).map((each) => defineConverter({ for: each }));
  return [...webhooks, ...converters.filter(({ path }) => !webhooks.some((given) => given.path === path))];
}

function isPart(value: unknown): value is Part {
  if (value instanceof Controller) return true;
  const has = (method: string) => isRecord(value) && typeof value[method] === "function";
  return isRecord(value) && typeof value.name === "string" && (has("run") || (has("listen") && has("close")));
}

/** Such a controller would be passed over in silence. */
function isFromAnotherCopy(value: unknown): boolean {
  if (!isRecord(value) || value instanceof Controller || value instanceof Webhook) return false;
  const className = (value.constructor as { name: string } | undefined)?.name;
  return className === Controller.name
    ? "definition" in value
    : className === Webhook.name && "registration" in value;
}

/** `withVersion` leaves the resource that it extends as it was, and both may be exported. So may single versions. */
function onePerCrd(resources: readonly AnyResource[]): AnyResource[] {
  const versionsOf = (resource: AnyResource) => resource.crd(anywhere).spec.versions.length;
  const isWhole = (resource: AnyResource) => Number("withVersion" in resource);
  const fullestLast = resources.toSorted((a, b) => versionsOf(a) - versionsOf(b) || isWhole(a) - isWhole(b));
  return [...new Map(fullestLast.map((resource) => [groupKindOf(resource), resource])).values()];
}

/** A resource with conversions gives no CRD without an address for them. This stands in where the address does not matter. */
export const anywhere = { conversionWebhook: { url: "https://localhost" } };
