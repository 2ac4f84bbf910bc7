import { defineController, findCondition, type Manager, type Task } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { Definition, definitions, resourceFor } from "./definition.js";

// The `keelson` command looks for these exports.
export { addComposites as setup, Definition };

/** For the controllers that start later, whose rights cannot be derived. */
export const permissions = [
  {
    apiGroups: ["composite.example.com"],
    resources: ["*"],
    verbs: ["get", "list", "watch", "patch", "update"],
  },
  { resource: ConfigMap, verbs: ["get", "list", "watch", "create", "patch", "delete"] },
];

export function addComposites(manager: Manager): Manager {
  return manager.add(...composites(manager));
}

export function composites(manager: Manager) {
  return [definitions, followDefinitions(manager)];
}

/**
 * Keeps one controller running for each definition that is ready. This is a task on every replica, and not part
 * of a reconcile: a standby then has warm caches, and with sharding every replica does its share.
 */
function followDefinitions({ cache, engine }: Manager): Task {
  const informer = cache.informer(Definition);
  return {
    name: "follow definitions",
    leaderOnly: false,
    run({ signal }) {
      informer.subscribe(
        ({ type, object, previous }) => {
          const isWanted = type !== "delete" && isReady(object);
          const hasChanged = previous?.metadata.generation !== object.metadata.generation;
          // There is no need to wait: the name is free at once, and new runs wait for the old ones.
          if (!isWanted || hasChanged) void engine.stop(nameFor(object));
          if (isWanted) engine.start(controllerFor(object));
        },
        { signal },
      );
    },
  };
}

function controllerFor(definition: Definition) {
  return defineController({
    name: nameFor(definition),
    for: resourceFor(definition),
    owns: [ConfigMap],
    pausable: true,
    async reconcile({ metadata, spec }, ctx) {
      await ctx.apply(ConfigMap, {
        metadata: { name: `${metadata.name}.${definition.metadata.name}` },
        data: { ...definition.spec.defaults, ...spec.values },
      });
      ctx.setCondition("Ready", true, "Composed");
    },
  });
}

function nameFor({ metadata }: Definition): string {
  return `composite/${metadata.name}`;
}

/** This is less strict than `readiness`, so that a passing failure of the definition does not stop its controller. */
function isReady(definition: Definition): boolean {
  const { metadata, status } = definition;
  const isCurrent = status?.observedGeneration === metadata.generation && !metadata.deletionTimestamp;
  return isCurrent && findCondition(definition, "Ready")?.status === "True";
}
