import { defineKind, Manager } from "keelson";
import { ServiceAccount } from "keelson/kinds";
import { expect, onTestFinished } from "vitest";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { recordingLogger } from "../support/recording-logger.js";
import { operatorOf } from "./support.js";

export const kindOf = ({ apiVersion, kind }) => defineKind({ apiVersion, kind });

export function apply(cluster, object, options = {}) {
  return cluster.client.apply(kindOf(object), object, { fieldManager: "test", force: true, ...options });
}

/** Stores the accounts and roles, and only dry-runs the rest. It resolves to the operator's own login. */
export async function deploy(cluster, objects, namespace: string) {
  for (const object of objects)
    await apply(cluster, object, { dryRun: !/Role|ServiceAccount/.test(object.kind) });
  const { name } = (
    objects.find(({ kind }) => kind === "Deployment") ?? objects.find(({ kind }) => kind === "ServiceAccount")
  ).metadata;
  const request = { metadata: { namespace, name }, spec: {} };
  const { token } = (await cluster.client.create(ServiceAccount, request, { subresource: "token" })).status;
  await untilBound(cluster, objects);
  return { ...cluster.config, namespace, user: { token } };
}

/** The authorizer learns of roles and bindings a moment after they are stored. */
export async function untilBound(cluster, objects) {
  const Review = defineKind({ apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview" });
  for (const binding of objects.filter(({ roleRef }) => roleRef)) {
    const [{ apiGroups, resources, verbs, resourceNames }] = objects.find(
      ({ kind, metadata }) =>
        kind === binding.roleRef.kind &&
        metadata.name === binding.roleRef.name &&
        metadata.namespace === binding.metadata.namespace,
    ).rules;
    const [resource, subresource] = resources[0].split("/");
    const resourceAttributes = {
      namespace: binding.metadata.namespace,
      group: apiGroups[0],
      resource,
      subresource,
      verb: verbs[0],
      name: resourceNames?.[0],
    };
    const user = `system:serviceaccount:${binding.subjects[0].namespace}:${binding.subjects[0].name}`;
    const ask = () => cluster.client.create(Review, { metadata: {}, spec: { user, resourceAttributes } });
    await expect.poll(async () => (await ask()).status.allowed).toBe(true);
  }
}

/** The same for a module with these controllers, and these flags of `keelson manifests`. */
export async function deployParts(cluster, parts, flags) {
  return deploy(cluster, await manifestsFor(operatorOf({ parts }), flags), flags.namespace);
}

export async function runAs(config, options, ...parts) {
  const logger = recordingLogger();
  const manager = new Manager({ config, logger, ...options }).add(...parts);
  onTestFinished(() => manager.stop());
  await manager.start();
  return { manager, refusals: () => refusalsIn(logger.text()) };
}

/** For up to 30 s after a CRD is made, the admission plugin refuses references to it whatever the RBAC says. */
export function refusalsIn(log: string): string[] {
  return log
    .split("\n")
    .filter((line) => /forbidden/i.test(line) && !line.includes("cannot find RESTMapping"));
}
