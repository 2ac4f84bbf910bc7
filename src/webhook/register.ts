import { randomUUID } from "node:crypto";
import type { Client } from "../client/client.js";
import { pause, systemClock } from "../core/clock.js";
import { ApiError, KindNotServedError } from "../core/errors.js";
import { defineKind } from "../core/kind.js";
import { CustomResourceDefinition } from "../kinds/apiextensions.js";
import { ConfigMap } from "../kinds/core.js";
import { defineMutator, defineValidator } from "./admission.js";
import { configurationKinds, webhookManifests, type WebhookManifests } from "./manifests.js";
import type { Webhook } from "./webhook.js";

export interface LocalRegistration {
  readonly client: Client;
  readonly name: string;
  readonly url: string;
  readonly caBundle: string;
  readonly namespaces: readonly string[] | undefined;
  readonly signal: AbortSignal;
  /** The server's, to which probes are added for a moment. */
  readonly routes: Map<string, Webhook>;
}

const limitMs = 30_000;
const pollEveryMs = 50;
const fieldManager = "keelson-webhook";

/** Resolves once the API server calls the webhooks, which is some time after it stores their configuration. */
export async function register(webhooks: readonly Webhook[], local: LocalRegistration): Promise<void> {
  const { client, name, url, caBundle, namespaces, signal } = local;
  const manifests = (some: readonly Webhook[]) => webhookManifests(some, { name, url, caBundle, namespaces });
  // A cluster that cannot reach us must not be given anything that would block its writes.
  await withProbes(local, (probes) => configure(local, manifests(probes)));
  for (const crd of manifests(webhooks).crds) {
    await client.apply(CustomResourceDefinition, crd, { fieldManager, force: true, signal });
    for (const version of crd.spec.versions.filter(({ served }) => served)) {
      const kind = defineKind({ apiVersion: `${crd.spec.group}/${version.name}`, kind: crd.spec.names.kind });
      const isServed = () =>
        client.discovery.resolve(kind, { fresh: true, signal }).then(Boolean, unlessMissing);
      await until(isServed, `The CRD ${crd.metadata.name} was not served`, signal);
    }
  }
  await withProbes(local, (probes) => configure(local, manifests([...probes, ...webhooks])));
  await configure(local, manifests(webhooks));
}

export async function unregister({
  client,
  name,
}: Pick<LocalRegistration, "client" | "name">): Promise<void> {
  await Promise.all(configurationKinds.map(([, kind]) => client.delete(kind, name)));
}

async function configure(local: LocalRegistration, { configurations }: WebhookManifests): Promise<void> {
  const { client, name, signal } = local;
  for (const [, { apiVersion, kind, plural, scope }] of configurationKinds) {
    const target = defineKind<{ webhooks: unknown }>({ apiVersion, kind, plural, scope });
    const configuration = configurations.find((each) => each.kind === kind);
    if (configuration) await client.apply(target, configuration, { fieldManager, force: true, signal });
    else await client.delete(target, name, { signal });
  }
}

/** Probes match only a dry run of our own. When they are called, their whole configuration is in force. */
async function withProbes(
  { client, url, namespaces, signal, routes }: LocalRegistration,
  install: (probes: Webhook[]) => Promise<void>,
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
    await install(probes);
    const metadata = { name: `keelson-probe-${id}`, namespace: namespaces?.[0], labels };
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
