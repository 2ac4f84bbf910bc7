import { ApiError, type Context } from "../index.js";
import { EndpointSlice, type Node, type Pod, type Service } from "../kinds/index.js";
import type { Plan } from "./plan.js";

export type SliceContext = Context<typeof Service, typeof EndpointSlice, typeof Pod | typeof Node>;

type Writes = Pick<Plan, "create" | "update" | "delete">;

/** Each address type stops at its first error, so that nothing is withdrawn before its replacement exists. */
export async function send(writes: Writes, ctx: SliceContext): Promise<void> {
  const slices = [...writes.create, ...writes.update, ...writes.delete];
  const addressTypes = [...new Set(slices.map(({ addressType }) => addressType))];
  const outcomes = await Promise.allSettled(addressTypes.map((type) => sendFamily(type, writes, ctx)));
  for (const outcome of outcomes) {
    if (outcome.status === "rejected" && !isNamespaceTerminating(outcome.reason)) throw outcome.reason;
  }
}

async function sendFamily(addressType: string, writes: Writes, ctx: SliceContext): Promise<void> {
  const isOfFamily = (slice: EndpointSlice) => slice.addressType === addressType;
  for (const slice of writes.create.filter(isOfFamily)) await ctx.create(EndpointSlice, slice);
  for (const slice of writes.update.filter(isOfFamily)) await ctx.update(EndpointSlice, slice);
  // The version guards a slice that another manager has taken over since it was read.
  for (const { metadata } of writes.delete.filter(isOfFamily)) {
    const { name, uid, resourceVersion } = metadata;
    await ctx.delete(EndpointSlice, { name, uid, resourceVersion });
  }
}

function isNamespaceTerminating(error: unknown): boolean {
  const causes = error instanceof ApiError ? error.status.details?.causes : undefined;
  return causes?.some(({ reason }) => reason === "NamespaceTerminating") ?? false;
}
