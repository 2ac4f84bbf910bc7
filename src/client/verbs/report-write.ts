import { isRecord, type JsonObject } from "../../core/json.js";
import { groupOf, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import type { Write, WriteOutcome, WriteVerb } from "../../core/writes.js";
import type { Caller } from "../caller.js";
import { hasMetadata } from "./reads.js";
import type { Call } from "../call/call.js";
import type { Target } from "./target.js";

/** Whether a kind is a question, such as TokenReview, of which nothing is stored. */
export function isReview(kind: Kind): boolean {
  return ["authentication.k8s.io", "authorization.k8s.io"].includes(groupOf(kind));
}

/** Sends a write, telling the observers before it goes and again before the writer hears how it went. */
export async function reportWrite(
  caller: Caller,
  verb: WriteVerb,
  target: Target,
  call: Call,
): Promise<JsonObject> {
  const { kind, namespace, name, subresource } = target;
  if (subresource === "token" || isReview(kind)) return call.object();

  const { apiVersion } = kind;
  const write: Write = {
    verb,
    apiVersion,
    kind: kind.kind,
    namespace,
    name,
    subresource,
    author: caller.author,
  };
  const listeners = [];
  let reply: JsonObject | undefined;
  try {
    for (const observer of [...caller.observers, ...caller.onWrite]) listeners.push(observer(write));
    reply = await call.object();
    return reply;
  } finally {
    // The server deletes a collection one object at a time, so even a 4xx may follow some deletions.
    const outcome: WriteOutcome =
      verb === "deleteCollection" && call.sent
        ? { type: "unknown" }
        : outcomeOf(write, call.possibleEffects, reply);
    for (const listener of listeners) {
      try {
        listener?.(outcome);
      } catch (err) {
        // The others still wait for this outcome, and the writer must hear what the server said.
        caller.logger.error({ err }, "A write observer failed");
      }
    }
  }
}

function outcomeOf(write: Write, possibleEffects: number, reply: JsonObject | undefined): WriteOutcome {
  if (possibleEffects === 0) return { type: "refused" };
  if (possibleEffects > 1 || !reply) return { type: "unknown" };
  if (write.verb === "delete" && reply.kind === "Status") {
    const uid = isRecord(reply.details) ? reply.details.uid : undefined;
    return { type: "deleted", uid: typeof uid === "string" ? uid : undefined };
  }
  const describesObject = reply.kind === (write.subresource === "scale" ? "Scale" : write.kind);
  if (!describesObject || !isStored(reply)) return { type: "unknown" };
  return { type: "stored", object: reply };
}

function isStored(reply: unknown): reply is KubeObject {
  return hasMetadata(reply) && Boolean(reply.metadata.uid) && Boolean(reply.metadata.resourceVersion);
}
