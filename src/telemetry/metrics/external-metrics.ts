import { stateOf, thingsOf } from "../../controller/externals/record.js";
import type { Loop } from "../../controller/loop/loop.js";
import type { ExternalCall } from "../../core/instruments.js";
import { keyOf } from "../../core/refs.js";
import { loopsOf, type Runtime } from "../runtime.js";
import type { Families, Sample } from "./families.js";

interface ExternalCounts {
  count(controller: string, calls: readonly ExternalCall[]): void;
  /** Ends a controller's series. */
  forget(controller: string): void;
}

/** The metrics of children outside the cluster. */
export function externalMetrics(families: Families, runtime: Runtime): ExternalCounts {
  /** For each controller, its calls so far, by their labels. They must not fall when one of its clusters leaves. */
  const totals = new Map<string, Map<string, Sample>>();
  families.sampledTotal(
    "keelson_external_calls_total",
    "Calls of the functions of externals.",
    ["controller", "external", "call", "result"],
    () => [...totals.values()].flatMap((series) => [...series.values()]),
  );
  families.sampled(
    "keelson_externals",
    "Things outside the cluster, of the objects that this replica works on.",
    ["controller", "external", "state"],
    () => loopsOf(runtime).flatMap(census),
  );
  return {
    count(controller, calls) {
      const series = totals.get(controller) ?? new Map<string, Sample>();
      totals.set(controller, series);
      for (const { external, call, result } of calls) {
        const id = [external, call, result].join();
        series.set(id, [{ controller, external, call, result }, (series.get(id)?.[1] ?? 0) + 1]);
      }
    },
    forget: (controller) => void totals.delete(controller),
  };
}

/** Only declared names become labels, as whoever can edit an object can put any into its record. */
function census({ name: controller, externals, informers: [subject], tenures }: Loop): Sample[] {
  if (externals.length === 0) return [];
  return (subject?.members ?? [])
    .flatMap(({ store }) => store.list())
    .filter(({ metadata }) => tenures.find(keyOf(metadata)))
    .flatMap((owner) =>
      thingsOf(owner, controller)
        .filter(({ name }) => externals.includes(name))
        .map((thing): Sample => [{ controller, external: thing.name, state: stateOf(thing, owner) }, 1]),
    );
}
