// Lists the clusters that a user's function yields.
import { checkNamespaces } from "../../cache/namespaces.js";
import { resolveConfig } from "../../config/load-config.js";
import { abortable, ignore, isThenable, LinkedAbort } from "../../core/async.js";
import { type Backoff, backoffMs, pause } from "../../core/clock.js";
import { toError, UsageError } from "../../core/errors.js";
import { isDictionary, isRecord } from "../../core/json.js";
import { isLabelValue, isQualifiedName } from "../../core/labels.js";
import type { StringMap } from "../../core/object.js";
import { checkOptions } from "../../core/options.js";
import { keyOf } from "../../core/refs.js";
import type { CustomSource, ClusterDescription } from "./options.js";
import { idOf, Reporter } from "./reporter.js";
import type { Listed, SourceContext } from "./source.js";

const where = "The fleet's source";
const backoff: Backoff = { firstMs: 1000, maxMs: 60_000, jitter: 0.2 };

export async function followCustom(source: CustomSource, context: SourceContext): Promise<void> {
  const { clock, logger } = context.env;
  const reporter = new Reporter(context);
  for (let failures = 1; !context.signal.aborted; failures++) {
    const call = new LinkedAbort(context.signal);
    const began = clock.now();
    try {
      await consume(source, reporter, { ...context, signal: call.signal });
      return;
    } catch (thrown) {
      if (call.signal.aborted) return;
      logger.error(
        { err: toError(thrown) },
        `${where} failed. Its clusters stay, and it will be called again`,
      );
    } finally {
      call.abort();
    }
    // Only a call that lasted ends the backoff, as one that yields and then throws would otherwise never be slowed.
    if (clock.now() - began > backoff.maxMs) failures = 1;
    await pause(clock, backoffMs(clock, backoff, failures), context.signal);
  }
}

/** Reads one call to its end. It does not wait for a source that ignores its signal. */
async function consume(source: CustomSource, reporter: Reporter, context: SourceContext): Promise<void> {
  const { signal } = context;
  const iterator = iteratorOf(source(signal));
  try {
    for (let hasYielded = false; ; hasYielded = true) {
      const step = await abortable(Promise.resolve(iterator.next()), signal);
      if (step.done && hasYielded) return;
      if (step.done) throw new UsageError(`${where} ended without a value. For no clusters, yield [].`);
      reporter.report(await abortable(listingOf(step.value, reporter.last, context), signal));
    }
  } catch (error) {
    Promise.resolve(iterator.return?.()).catch(ignore);
    throw error;
  }
}

function iteratorOf(given: unknown): AsyncIterator<unknown> {
  const iterator = (given as Partial<AsyncIterable<unknown>> | undefined)?.[Symbol.asyncIterator]?.();
  if (iterator) return iterator;
  if (isThenable(given)) given.then(ignore, ignore);
  throw new UsageError(`${where} must return an async iterable. Write it as async function* (signal) { … }.`);
}

async function listingOf(
  value: unknown,
  last: ReadonlyMap<string, Listed>,
  { env }: SourceContext,
): Promise<Listed[]> {
  if (!Array.isArray(value)) {
    throw new UsageError(`${where} must yield an array of all its clusters, like [{ name, config }].`);
  }
  const clusters = new Map<string, Listed>();
  let unnamed: Error | undefined;
  for (const [at, given] of [...(value as unknown[])].entries()) {
    try {
      checkIdentity(`${where}, at index ${at}`, given);
    } catch (error) {
      unnamed ??= toError(error);
      continue;
    }
    const { name, namespace } = given;
    const id = idOf({ name, namespace });
    const labels = areLabels(given.labels ?? {}) ? { ...given.labels } : (last.get(id)?.labels ?? {});
    const config = await configOf(given, clusters.has(id)).catch(toError);
    clusters.set(id, { name, namespace, labels, config });
  }
  if (!unnamed) return [...clusters.values()];
  // The entry may be meant for any of the clusters that seem to have gone.
  env.logger.error({ err: unnamed }, `${where} gave a cluster that cannot be identified, so none leaves`);
  return [...new Map([...last, ...clusters]).values()];
}

function checkIdentity(place: string, given: unknown): asserts given is ClusterDescription {
  if (!isRecord(given) || typeof given.name !== "string" || given.name === "") {
    throw new UsageError(`${place}: a cluster needs a name, as in { name: "east", config }.`);
  }
  if (given.namespace === undefined) return;
  if (typeof given.namespace !== "string") throw new UsageError(`${place}: namespace must be a string.`);
  checkNamespaces(place, given.namespace);
}

async function configOf(given: ClusterDescription, isRepeated: boolean): Promise<Listed["config"]> {
  const place = `${where}, cluster ${keyOf(given)}`;
  if (isRepeated) throw new UsageError(`${place}: it is given twice. Rename or remove one of them.`);
  checkOptions(place, given, ["name", "namespace", "labels", "config"]);
  if (!areLabels(given.labels ?? {})) {
    throw new UsageError(
      `${place}: labels must be a plain object of Kubernetes labels, like { region: "eu" }.`,
    );
  }
  if (given.config instanceof Error) return given.config;
  // Given nothing, `resolveConfig` would find the home cluster.
  if (!isDictionary(given.config)) {
    throw new UsageError(`${place}: config must be a Config, such as \`await loadConfig({ text })\` gives.`);
  }
  return resolveConfig(given.config);
}

function areLabels(labels: unknown): labels is StringMap {
  const isLabel = ([key, value]: [string, unknown]) =>
    isQualifiedName(key) && typeof value === "string" && isLabelValue(value);
  return isDictionary(labels) && Object.entries(labels).every(isLabel);
}
