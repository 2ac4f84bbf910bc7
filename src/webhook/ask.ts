import { UsageError } from "../core/errors.js";
import { draft, isRecord, type JsonObject } from "../core/json.js";
import type { Kind } from "../core/kind.js";
import type { AdmissionContext, Operation } from "./context.js";
import type { Surroundings } from "./webhook.js";

export interface Admission {
  readonly type: "validate" | "mutate";
  readonly name: string;
  readonly kind: Kind;
  readonly subresource: string | undefined;
  readonly operations: readonly Operation[];
  readonly decide: (object: never, ctx: never) => unknown;
}

export interface Denial {
  readonly message: string;
  /** Whether the function had looked at `ctx.user` by then, so that another user might not have been denied. */
  readonly mayBePersonal: boolean;
}

/** What the user's function made of one request. */
export interface Opinion {
  readonly denials: readonly Denial[];
  readonly warnings: readonly string[];
  /** The object under review, with a mutator's edits. */
  readonly object: JsonObject;
  /** Present if the function threw. */
  readonly crash?: { readonly thrown: unknown };
}

/** Calls the user's `validate` or `mutate` for a well-formed request. It never rejects. */
export async function ask(
  { type, kind, decide }: Admission,
  request: JsonObject,
  signal: AbortSignal,
  { client, log }: Surroundings,
): Promise<Opinion> {
  const denials: Denial[] = [];
  const warnings: string[] = [];
  const original = (request.operation === "DELETE" ? request.oldObject : request.object) as JsonObject;
  // Most subresources are of another kind, such as Scale.
  const schema = original.kind === kind.kind ? kind.schema : undefined;
  const withDefaults = (stored: JsonObject) => schema?.withDefaults(stored) ?? stored;
  const text = (value: unknown) => (typeof value === "string" && value !== "" ? value : undefined);
  let mayBePersonal = false;
  const user = { username: "", groups: [], ...(isRecord(request.userInfo) && request.userInfo) };
  const ctx: AdmissionContext = {
    operation: request.operation as Operation,
    oldObject: isRecord(request.oldObject) ? withDefaults(request.oldObject) : undefined,
    name: text(request.name),
    namespace: text(request.namespace),
    user: watched(user, () => (mayBePersonal = true)),
    dryRun: request.dryRun === true,
    log,
    signal,
    get client() {
      if (client) return client;
      throw new UsageError(
        "ctx.client: this webhook was given no client. Pass { client } to handle or listen.",
      );
    },
    deny: (message) => void denials.push({ message: text(message) ?? "No reason was given", mayBePersonal }),
    warn: (message) => void warnings.push(asWarning(message)),
  };
  try {
    const object = type === "mutate" ? draft(withDefaults(original)) : withDefaults(original);
    const returned = await decide(object as never, ctx as never);
    if (denials.length === 0 && returned !== object) checkReturned(type, returned);
    const edited = type === "mutate" ? (schema?.withoutDefaults(object, original) ?? object) : original;
    return { denials, warnings, object: edited };
  } catch (thrown) {
    return { denials, warnings, object: original, crash: { thrown } };
  }
}

/** The server drops a warning that has a control character. */
export function asWarning(message: string): string {
  return message.replace(/\p{Cc}+/gu, " ");
}

/**
 * A copy of a user that calls `onRead` whenever a field is read. That includes the optional fields that this user
 * lacks, since a rule may deny for their absence. Unlike a Proxy, the copy can be cloned.
 */
function watched<T extends object>(user: T, onRead: () => void): T {
  const copy = { ...user };
  for (const [name, value] of Object.entries<unknown>({ uid: undefined, extra: undefined, ...user })) {
    const get = () => {
      onRead();
      return value;
    };
    Object.defineProperty(copy, name, { get });
  }
  return copy;
}

function checkReturned(type: Admission["type"], returned: unknown): void {
  if (looksLikeDenial(type, returned)) {
    throw new UsageError(`What ${type} returns is no verdict. Call ctx.deny(message), or return nothing.`);
  }
  if (type === "mutate" && isRecord(returned) && "kind" in returned && "metadata" in returned) {
    throw new UsageError("mutate must edit the object in place. A returned copy is not used.");
  }
}

/** Ignoring one would let through what its author meant to stop. A mutator may return whatever it assigned. */
function looksLikeDenial(type: Admission["type"], returned: unknown): boolean {
  if (returned instanceof Error || (isRecord(returned) && returned.allowed === false)) return true;
  const isMessage = (value: unknown) => typeof value === "string" || value instanceof Error;
  return type === "validate" && (returned === false || [returned].flat().some(isMessage));
}
