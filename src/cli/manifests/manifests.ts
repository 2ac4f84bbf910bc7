import { UsageError } from "../../core/errors.js";
import { groupKindOf } from "../../core/kind.js";
import { CustomResourceDefinition } from "../../kinds/index.js";
import { type Account, forPermission, memberGrantsFor, type Needs } from "../../manager/grants.js";
import { type Manifest, rbacObjects } from "../../manager/rbac.js";
import { divertConsole, say } from "../exit.js";
import { needsOf } from "../operator/needs.js";
import { anywhere, loadOperator, type Operator } from "../operator/operator.js";
import { managerOptionsFor } from "../operator/settings.js";
import { ownNamespace } from "./certificates.js";
import { deploymentFor, podLabels } from "./deployment.js";
import { writeChart } from "./helm/chart.js";
import { covers, type InstallationFlags, installationOf } from "./installation.js";
import { writeBase } from "./kustomize.js";
import { sayMembers, sayNamespaces } from "./prerequisites.js";
import { printYaml } from "./yaml.js";

export interface ManifestFlags extends InstallationFlags {
  readonly member?: boolean | undefined;
  readonly format?: "yaml" | "helm" | "kustomize" | undefined;
  /** Given if, and only if, the format is a folder of files. */
  readonly out?: string | undefined;
  readonly onlyCrds?: boolean | undefined;
  /** `false` leaves them out. */
  readonly crds?: boolean | undefined;
}

/** The most that an object's annotations may hold. A client-side apply copies the whole object into one. */
const annotationBytes = 256 * 1024;

export async function manifests(module: string | undefined, flags: ManifestFlags): Promise<void> {
  divertConsole();
  const operator = await loadOperator(module, flags.name);
  const { format, out } = flags;
  if (out && format === "helm") return writeChart(out, operator, flags);

  const { objects, account, definitions } = await deliveryOf(operator, flags);
  if (objects.length === 0) say("warning: the operator has no CRDs here.");
  for (const object of objects) {
    const bytes = Buffer.byteLength(JSON.stringify(object));
    // kubectl's copy is a little longer than ours.
    if (bytes < annotationBytes * 0.95) continue;
    say(
      `warning: the ${object.kind} ${object.metadata.name} is ${Math.round(bytes / 1024)} KiB, and a plain ` +
        '"kubectl apply" fails at 256 KiB. Add --server-side to it.',
    );
  }
  sayNamespaces(objects, account.namespace);
  if (!flags.member && !flags.onlyCrds) sayMembers(definitions);
  if (out) await writeBase(out, flags.member ? memberName(operator) : operator.name, objects);
  else process.stdout.write(printYaml(objects));
}

/** In an order that can be applied in one pass. */
export async function manifestsFor(operator: Operator, flags: ManifestFlags): Promise<Manifest[]> {
  return (await deliveryOf(operator, flags)).objects;
}

async function deliveryOf(operator: Operator, flags: ManifestFlags) {
  const { name } = operator;
  const account = { name, namespace: flags.namespace ?? ownNamespace(name) };
  const { own, definitions } = await (flags.member ? forMember : forHome)(operator, flags, account);
  const all: Manifest[] = [
    // A namespace that the user named is left out, or "kubectl delete" of this output would take it along.
    ...(flags.namespace
      ? []
      : [{ apiVersion: "v1", kind: "Namespace", metadata: { name: account.namespace } }]),
    ...own,
  ];
  const objects = all
    .filter(({ kind }) => (kind === "CustomResourceDefinition" ? flags.crds !== false : !flags.onlyCrds))
    .map((object) => ({
      ...object,
      metadata: { ...object.metadata, labels: { ...podLabels(name), ...object.metadata.labels } },
    }));
  return { objects, account, definitions };
}

/** One cluster's objects, without their Namespace, and the controllers that they are for. */
interface Share {
  readonly own: readonly Manifest[];
  readonly definitions: Needs["definitions"];
}

async function forHome(operator: Operator, flags: ManifestFlags, account: Account): Promise<Share> {
  // A Pod knows its own namespace. Where that is all that `-n` says, a base leaves it out, so that it can be moved.
  const isMovable = flags.format === "kustomize" && flags.allNamespaces;
  const told = isMovable ? { ...flags, namespace: undefined } : flags;
  const { needs, crds, grants, workload, webhooks } = await installationOf(operator, told, account);
  const { definitions } = needs;
  if (!webhooks)
    return { definitions, own: [...crds, ...rbacObjects(account, grants), deploymentFor(workload)] };
  const own = [
    ...crds,
    ...rbacObjects(account, [...grants, ...webhooks.certificateGrants, ...webhooks.markGrants]),
    webhooks.secret,
    deploymentFor(workload),
    webhooks.service,
    ...webhooks.configurations,
  ];
  return { definitions, own };
}

/** The home cluster can be a member too, and there these roles must not replace the operator's own. */
function memberName({ name }: Operator): string {
  return `${name}-member`;
}

async function forMember(operator: Operator, flags: ManifestFlags, home: Account): Promise<Share> {
  const options = managerOptionsFor(operator, { ...flags, metricsSecure: undefined });
  if (!options.fleet)
    throw new UsageError(
      "--member is for an operator with a fleet. Export managerOptions with the fleet option.",
    );
  const account = { ...home, name: memberName(operator) };
  const needs = await needsOf(operator, options, home);
  const grants = memberGrantsFor({ ...needs, account });
  const used = operator.resources.filter((resource) => covers(grants, resource));
  for (const resource of used.filter(({ convert }) => convert)) {
    say(
      `warning: ${groupKindOf(resource)} has conversions, which a member cannot reach, so its CRD is left out. ` +
        "Install it with resource.crd({ conversionWebhook }).",
    );
  }
  // `keelson plan` reaches a member with this account, and compares these CRDs with the build's.
  const resourceNames = used.map((each) => each.crd(anywhere).metadata.name);
  const forPlans = forPermission(
    account,
    { resource: CustomResourceDefinition, resourceNames, verbs: ["get"] },
    undefined,
  );
  const own = [
    ...used.filter(({ convert }) => !convert).map((each) => ({ ...each.crd() })),
    ...rbacObjects(account, [...grants, ...forPlans]),
  ];
  return { definitions: needs.definitions, own };
}
