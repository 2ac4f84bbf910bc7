import type { Client, JsonPatchOperation } from "../../client/client.js";
import type { KubeObject } from "../../core/object.js";
import type { Injectable } from "../manifests.js";

interface Caller {
  readonly clientConfig?: {
    readonly caBundle?: string;
    readonly service?: { readonly name: string; readonly namespace: string };
  };
}

/** A Service that a tool has renamed. Kustomize does that without telling the CRDs that convert through it. */
export interface Renaming {
  readonly from: string;
  readonly to: string;
}

/** A webhook configuration or a CRD. */
type Carrier = KubeObject & {
  readonly webhooks?: readonly Caller[];
  readonly spec?: { readonly conversion?: { readonly webhook?: Caller } };
};

/** An object as it was read, which is `undefined` if it is absent. */
export interface Sighting extends Injectable {
  readonly object: Carrier | undefined;
}

/** The entries of an object that call a webhook, each with the path of its `clientConfig`. */
function callersIn({ object }: Sighting) {
  const callers = [
    ...(object?.webhooks ?? []).map((caller, at) => [`/webhooks/${at}`, caller] as const),
    ["/spec/conversion/webhook", object?.spec?.conversion?.webhook] as const,
  ];
  return callers.flatMap(([path, caller]) =>
    caller?.clientConfig ? { ...caller.clientConfig, path: `${path}/clientConfig` } : [],
  );
}

/** What it takes to give an object this bundle, and the present name of the Service. */
export function injections(sighting: Sighting, bundle: string, renaming?: Renaming): JsonPatchOperation[] {
  const value = Buffer.from(bundle).toString("base64");
  return callersIn(sighting).flatMap(({ path, caBundle, service }): JsonPatchOperation[] => [
    ...(caBundle === value ? [] : [{ op: "add", path: `${path}/caBundle`, value } as const]),
    ...(renaming && service?.name === renaming.from
      ? [{ op: "replace", path: `${path}/service/name`, value: renaming.to } as const]
      : []),
  ]);
}

/** What is wrong with an object that should call us, if a CA alone will not mend it. */
export function complaintAbout(
  sighting: Sighting,
  hosts: readonly string[],
  renaming?: Renaming,
): string | undefined {
  const what = `the ${sighting.kind.kind} ${sighting.name}`;
  const callers = callersIn(sighting);
  if (callers.length === 0) {
    const cause = sighting.object ? "names no webhook" : "does not exist";
    return `Cannot inject the CA into ${what}, which ${cause}. Apply it as the operator's manifests have it.`;
  }
  for (const { service } of callers) {
    if (!service) continue;
    if (service.name === renaming?.from) {
      return (
        `Pointing ${what} at the Service ${renaming.to}, which was renamed from ${renaming.from}. ` +
        'The next apply will conflict with that, unless you use "keelson manifests --format kustomize".'
      );
    }
    const host = `${service.name}.${service.namespace}.svc`;
    if (!hosts.includes(host)) {
      return (
        `Calls through ${what} will fail, as it names ${host} and the certificate is for ${hosts.join(", ")}. ` +
        "Point it at this operator's Service."
      );
    }
  }
  return undefined;
}

/** Conditional on the version that was seen. */
export async function inject(
  client: Client,
  { kind, name, object }: Sighting,
  changes: readonly JsonPatchOperation[],
): Promise<void> {
  if (!object) return;
  const guard = {
    op: "replace",
    path: "/metadata/resourceVersion",
    value: object.metadata.resourceVersion,
  } as const;
  await client.patch(kind, name, { json: [guard, ...changes] });
}
