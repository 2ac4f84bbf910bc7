import { setImmediate } from "node:timers/promises";

const records = new Set<string>();

/** Stands in for a DNS provider: something outside the cluster, which only a finalizer can clean up. */
export const dns = {
  has: (host: string) => records.has(host),

  async add(host: string, signal: AbortSignal): Promise<void> {
    await setImmediate(undefined, { signal });
    records.add(host);
  },

  async remove(host: string, signal: AbortSignal): Promise<void> {
    await setImmediate(undefined, { signal });
    records.delete(host);
  },
};
