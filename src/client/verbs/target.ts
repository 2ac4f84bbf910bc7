import { NotFoundError, UsageError } from "../../core/errors.js";
import { formatFields, parseFields } from "../../core/fields.js";
import { checkKind, describeKind, type Kind } from "../../core/kind.js";
import { formatLabels, parseLabels } from "../../core/labels.js";
import { keyOf } from "../../core/refs.js";
import type { Caller } from "../caller.js";
import type { SelectOptions } from "../options.js";
import { groupVersionPath, segment, type Query } from "../call/paths.js";
import { waitFor } from "../call/scope.js";

/** The object or collection that a call addresses. */
export interface Target {
  readonly kind: Kind;
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly subresource: string | undefined;
  readonly path: string;
  /** Completes "Cannot …" in an error. */
  readonly action: string;
  readonly signal: AbortSignal | undefined;
}

interface Address {
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly subresource?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** `object` needs a name. Without a namespace, `everywhere` spans them all and the others use the default one. */
type Reach = "object" | "collection" | "everywhere";

export async function locate(
  caller: Caller,
  verb: string,
  kind: Kind,
  reach: Reach,
  { namespace: given, name, subresource, signal }: Address,
): Promise<Target> {
  checkKind(`client.${verb}`, kind);
  const attempt = `${verb} ${kind.kind}`;
  let tail = reach === "object" ? `/${segment(attempt, "name", name)}` : "";
  if (subresource !== undefined) tail += `/${segment(attempt, "subresource", subresource)}`;

  const { discovery, identity } = caller;
  const { plural, scope } =
    kind.plural && kind.scope
      ? kind
      : (discovery.cached(kind) ?? (await waitFor(caller, signal, () => discovery.resolve(kind))));
  let namespace = scope === "Cluster" ? undefined : given;
  if (scope !== "Cluster" && given === undefined && reach !== "everywhere") {
    namespace = (identity.linked ?? (await waitFor(caller, signal, () => identity.link()))).config.namespace;
  }
  const within = namespace === undefined ? "" : `/namespaces/${segment(attempt, "namespace", namespace)}`;
  const path = `${groupVersionPath(attempt, kind.apiVersion)}${within}/${segment(attempt, "plural", plural)}${tail}`;

  const part = subresource === undefined ? "" : `the ${subresource} of `;
  const which = name ? ` ${keyOf({ namespace, name })}` : namespace ? ` in namespace ${namespace}` : "";
  return { kind, namespace, name, subresource, path, signal, action: `${verb} ${part}${kind.kind}${which}` };
}

export function selectorQuery({ labels, fields }: SelectOptions): Query {
  return {
    labelSelector: formatLabels(parseLabels(labels)) || undefined,
    fieldSelector: formatFields(parseFields(fields)) || undefined,
  };
}

/**
 * A 404 may be about the object, its kind, its subresource or a wrong URL, and only the first means "absent".
 * This returns if the error is that one, and otherwise throws the best explanation.
 */
export async function confirmAbsent(caller: Caller, target: Target, error: unknown): Promise<void> {
  if (!(error instanceof NotFoundError)) throw error;
  const { kind, subresource, action, signal } = target;
  const namesObject = Boolean(error.status.details?.name);
  const resolve = (fresh: boolean) =>
    waitFor(caller, signal, () => caller.discovery.resolve(kind, { fresh }));

  if (namesObject && subresource === undefined) return;
  // A custom resource reports a subresource that it lacks as a missing object.
  const hasSubresource = ({ subresources }: { subresources: readonly string[] }) =>
    subresource === undefined || subresources.includes(subresource);
  if (namesObject && hasSubresource(await resolve(false))) return;

  const served = await resolve(true);
  if (!hasSubresource(served)) {
    throw new UsageError(
      `Cannot ${action}: ${describeKind(kind)} has no such subresource. ` +
        `It has: ${served.subresources.join(", ") || "none"}.`,
    );
  }
  if (namesObject) return;
  if ((kind.plural ?? served.plural) !== served.plural || (kind.scope ?? served.scope) !== served.scope) {
    throw new UsageError(
      `Cannot ${action}: the server has it with plural "${served.plural}" and scope "${served.scope}". ` +
        `Correct the kind's definition.`,
    );
  }
  // Without a Status, the 404 came from a proxy, or from a server that is only now learning of the kind.
  if (error.reason !== "NotFound") throw error;
}

/** Throws the error, or a better explanation of a 404. */
export async function rethrow(caller: Caller, target: Target, error: unknown): Promise<never> {
  await confirmAbsent(caller, target, error);
  throw error;
}
