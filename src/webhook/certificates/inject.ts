import type { Client, JsonPatchOperation } from "../../client/client.js";
import type { KubeObject } from "../../core/object.js";
import type { Injectable } from "../manifests.js";

interface Caller {
  readonly clientConfig?: { readonly caBundle?: string };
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

/** What it takes to give an object this bundle. */
export function injections({ object }: Sighting, bundle: string): JsonPatchOperation[] {
  const value = Buffer.from(bundle).toString("base64");
  const callers = [
    ...(object?.webhooks ?? []).map((caller, at) => [`/webhooks/${at}`, caller] as const),
    ["/spec/conversion/webhook", object?.spec?.conversion?.webhook] as const,
  ];
  return callers
    .filter(([, caller]) => caller?.clientConfig && caller.clientConfig.caBundle !== value)
    .map(([path]) => ({ op: "add", path: `${path}/clientConfig/caBundle`, value }));
}

/** Conditional on the version that was seen. */
export async function inject(client: Client, sighting: Sighting, bundle: string): Promise<void> {
  const { kind, name, object } = sighting;
  const changes = injections(sighting, bundle);
  if (!object || changes.length === 0) return;
  const guard = {
    op: "replace",
    path: "/metadata/resourceVersion",
    value: object.metadata.resourceVersion,
  } as const;
  await client.patch(kind, name, { json: [guard, ...changes] });
}
