import { UsageError } from "../../core/errors.js";
import { groupKindOf } from "../../core/kind.js";
import { type Account, memberGrantsFor } from "../../manager/grants.js";
import { type Manifest, rbacObjects } from "../../manager/rbac.js";
import { divertConsole, say } from "../exit.js";
import { needsOf } from "../operator/needs.js";
import { loadOperator, type Operator } from "../operator/operator.js";
import { managerOptionsFor } from "../operator/settings.js";
import { ownNamespace } from "./certificates.js";
import { deploymentFor, podLabels } from "./deployment.js";
import { writeChart } from "./helm/chart.js";
import { covers, type InstallationFlags, installationOf } from "./installation.js";
import { writeBase } from "./kustomize.js";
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

  const objects = await manifestsFor(operator, flags);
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
  if (out) await writeBase(out, flags.member ? memberName(operator) : operator.name, objects);
  else process.stdout.write(printYaml(objects));
}

/** In an order that can be applied in one pass. */
export async function manifestsFor(operator: Operator, flags: ManifestFlags): Promise<Manifest[]> {
  const { name } = operator;
  const account = { name, namespace: flags.namespace ?? ownNamespace(name) };
  const objects: Manifest[] = [
    // A namespace that the user named is left out, or "kubectl delete" of this output would take it along.
    ...(flags.namespace
      ? []
      : [{ apiVersion: "v1", kind: "Namespace", metadata: { name: account.namespace } }]),
    ...(await (flags.member ? forMember : forHome)(operator, flags, account)),
  ];
  return objects
    .filter(({ kind }) => (kind === "CustomResourceDefinition" ? flags.crds !== false : !flags.onlyCrds))
    .map((object) => ({
      ...object,
      metadata: { ...object.metadata, labels: { ...podLabels(name), ...object.metadata.labels } },
    }));
}

async function forHome(operator: Operator, flags: ManifestFlags, account: Account): Promise<Manifest[]> {
  // A Pod knows its own namespace. Where that is all that `-n` says, a base leaves it out, so that it can be moved.
  const isMovable = flags.format === "kustomize" && flags.allNamespaces;
  const told = isMovable ? { ...flags, namespace: undefined } : flags;
  const { crds, grants, workload, webhooks } = await installationOf(operator, told, account);
  if (!webhooks) return [...crds, ...rbacObjects(account, grants), deploymentFor(workload)];
  return [
    ...crds,
    ...rbacObjects(account, [...grants, ...webhooks.certificateGrants, ...webhooks.markGrants]),
    webhooks.secret,
    deploymentFor(workload),
    webhooks.service,
    ...webhooks.configurations,
  ];
}

/** The home cluster can be a member too, and there these roles must not replace the operator's own. */
function memberName({ name }: Operator): string {
  return `${name}-member`;
}

async function forMember(operator: Operator, flags: ManifestFlags, home: Account): Promise<Manifest[]> {
  const options = managerOptionsFor(operator, { ...flags, metricsSecure: undefined });
  if (!options.fleet)
    throw new UsageError(
      "--member is for an operator with a fleet. Export managerOptions with the fleet option.",
    );
  const account = { ...home, name: memberName(operator) };
  const grants = memberGrantsFor({ ...(await needsOf(operator, options, home)), account });
  const used = operator.resources.filter((resource) => covers(grants, resource));
  for (const resource of used.filter(({ convert }) => convert)) {
    say(
      `warning: ${groupKindOf(resource)} has conversions, which a member cannot reach, so its CRD is left out. ` +
        "Install it with resource.crd({ conversionWebhook }).",
    );
  }
  return [
    ...used.filter(({ convert }) => !convert).map((each) => ({ ...each.crd() })),
    ...rbacObjects(account, grants),
  ];
}
