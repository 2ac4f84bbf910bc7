import { randomUUID } from "node:crypto";
import type { Namespaces } from "../cache/informer.js";
import type { Client } from "../client/client.js";
import { pause, systemClock } from "../core/clock.js";
import { ApiError, KindNotServedError } from "../core/errors.js";
import { defineKind } from "../core/kind.js";
import { CustomResourceDefinition } from "../kinds/apiextensions.js";
import { ConfigMap } from "../kinds/core.js";
import { defineMutator, defineValidator } from "./admission.js";
import { configurationKinds, type WebhookConfiguration, webhookManifests } from "./manifests.js";
import type { Webhook } from "./webhook.js";

export interface LocalRegistration {
  readonly client: Client;
  readonly name: string;
  readonly url: string;
  readonly caBundle: string;
  readonly namespace: Namespaces | undefined;
  readonly signal: AbortSignal;
  /** The server's, to which probes are added for a moment. */
  readonly routes: Map<string, Webhook>;
}

const limitMs = 30_000;
const pollEveryMs = 50;
const fieldManager = "keelson-webhook";

/** Resolves once the API server calls the webhooks, which is some time after it stores their configuration. */
export async function register(webhooks: readonly Webhook[], local: LocalRegistration): Promise<void> {
  const { client, name, url, caBundle, namespace, signal } = local;
  const { configurations, crds } = webhookManifests(webhooks, { name, url, caBundle, namespace });
  // A cluster that cannot reach us must not be given anything that would block its writes.
  await withProbes(local, (probes) => configure(local, probes));
  for (const crd of crds) {
    await client.apply(CustomResourceDefinition, crd, { fieldManager, force: true, signal });
    for (const version of crd.spec.versions.filter(({ served }) => served)) {
      const kind = defineKind({ apiVersion: `${crd.spec.group}/${version.name}`, kind: crd.spec.names.kind });
      const isServed = () =>
        client.discovery.resolve(kind, { fresh: true, signal }).then(Boolean, unlessMissing);
      await until(isServed, `The CRD ${crd.metadata.name} was not served`, signal);
    }
  }
  await withProbes(local, (probes) => configure(local, [...probes, ...configurations]));
  await configure(local, configurations);
}

export async function unregister({
  client,
  name,
}: Pick<LocalRegistration, "client" | "name">): Promise<void> {
  await Promise.all(configurationKinds.map(([, kind]) => client.delete(kind, name)));
}

/** Configurations of one kind are joined. */
async function configure(
  local: LocalRegistration,
  configurations: readonly WebhookConfiguration[],
): Promise<void> {
  const { client, name, signal } = local;
  for (const [, { apiVersion, kind, plural, scope }] of configurationKinds) {
    const target = defineKind<{ webhooks: unknown }>({ apiVersion, kind, plural, scope });
    const webhooks = configurations.flatMap((each) => (each.kind === kind ? each.webhooks : []));
    if (webhooks.length > 0)
      await client.apply(target, { metadata: { name }, webhooks }, { fieldManager, force: true, signal });
    else await client.delete(target, name, { signal });
  }
}

/** Probes match only a dry run of our own. When they are called, their whole configuration is in force. */
async function withProbes(
  { client, name, url, caBundle, namespace, signal, routes }: LocalRegistration,
  install: (probes: WebhookConfiguration[]) => Promise<void>,
): Promise<void> {
  const id = randomUUID();
  const labels = { "keelson.dev/probe": id };
  const options = {
    name: `${id}.probe.keelson.dev`,
    for: ConfigMap,
    labels,
    failurePolicy: "Ignore",
  } as const;
  const called = new Set<string>();
  const probes = [
    defineMutator({ ...options, mutate: () => called.add("mutate") }),
    defineValidator({ ...options, validate: () => called.add("validate") }),
  ];
  for (const probe of probes) routes.set(probe.path, probe);
  try {
    // They hold in every namespace, as there may be none yet with the labels that were asked for.
    await install(webhookManifests(probes, { name, url, caBundle }).configurations);
    const firstNamed = [namespace].flat().find((each) => typeof each === "string");
    const metadata = { name: `keelson-probe-${id}`, namespace: firstNamed, labels };
    const isCalled = async () => {
      await client.create(ConfigMap, { metadata }, { dryRun: true, signal }).catch((error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
        const isDenial = error.message.includes("denied the request");
        // A webhook that refuses the probe keeps it from those that come later.
        if (isDenial && called.has("mutate")) called.add("validate");
        // A 500 may come from the dead configuration that this one replaces.
        if (!isDenial && error.code < 500) throw error;
      });
      return called.size === probes.length;
    };
    await until(isCalled, `The API server must run on this machine, but did not call ${url}`, signal);
  } finally {
    for (const probe of probes) routes.delete(probe.path);
  }
}

async function until(holds: () => Promise<boolean>, problem: string, signal: AbortSignal): Promise<void> {
  const deadline = systemClock.now() + limitMs;
  while (!(await holds())) {
    if (systemClock.now() > deadline) throw new Error(`${problem} within ${limitMs / 1000} s.`);
    await pause(systemClock, pollEveryMs, signal);
  }
}

function unlessMissing(error: unknown): false {
  if (error instanceof KindNotServedError) return false;
  throw error;
}
