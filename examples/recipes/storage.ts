// Stands in for the SDK of a storage service, in memory.
import { randomUUID } from "node:crypto";

/** The tag of each bucket, by the bucket's id. */
export const buckets = new Map<string, string>();

export const storage = {
  /** The longest that the service takes to show a new bucket. */
  lagMs: 100,

  create(tag: string, signal: AbortSignal): Promise<string> {
    signal.throwIfAborted();
    const id = randomUUID();
    buckets.set(id, tag);
    return Promise.resolve(id);
  },

  findByTag(tag: string, signal: AbortSignal): Promise<string | undefined> {
    signal.throwIfAborted();
    return Promise.resolve([...buckets].find(([, each]) => each === tag)?.[0]);
  },

  remove(id: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    buckets.delete(id);
    return Promise.resolve();
  },
};
