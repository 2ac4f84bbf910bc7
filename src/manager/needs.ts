import { Cache } from "../cache/cache.js";
import type { InformerHandle } from "../cache/handle.js";
import type { InformerOptions } from "../cache/informer.js";
import type { NamespaceGate } from "../cache/namespaces.js";
import { Client } from "../client/client.js";
import { Controller } from "../controller/define/definition.js";
import { UsageError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import { checkEnabled, isEnabled } from "./enabled.js";
import type { Needs, Watch } from "./grants.js";
import { Manager } from "./manager.js";
import type { Server } from "./servers.js";
import type { Task } from "./tasks.js";

type Part = Controller | Task | Server;

class RecordingManager extends Manager {
  readonly added: Part[] = [];

  override add(...parts: readonly Part[]): this {
    this.added.push(...parts);
    return super.add(...parts);
  }
}

class RecordingCache extends Cache {
  readonly watches: Watch[] = [];

  override open(kind: Kind, options: InformerOptions, gate?: NamespaceGate): InformerHandle {
    this.watches.push({ kind, where: options.namespace });
    return super.open(kind, options, gate);
  }
}

/** Sets an operator up on a manager that has no cluster and never starts, to see what it declares. */
export async function declaredNeeds(
  { account, options, permissions }: Pick<Needs, "account" | "options" | "permissions">,
  setUp: (manager: Manager) => unknown,
): Promise<Needs & { readonly controllers: readonly Controller[] }> {
  const { logger, qps, burst, ...rest } = options;
  const refusal = new UsageError("setup must not call the cluster, as there may be none. Do that in a task.");
  const config = { server: "https://cluster.invalid", namespace: account.namespace };
  await using root = new Client({ config, logger });
  const client = root.derive({ signal: AbortSignal.abort(refusal) });
  await using cache = new RecordingCache(client, { autoStart: false });
  await using manager = new RecordingManager({ ...rest, cache });
  await setUp(manager);

  const added = manager.added.filter((part) => part instanceof Controller);
  checkEnabled(
    added.map(({ name }) => name),
    options.enabled,
  );
  const enabled = added.filter((controller) => isEnabled(controller, options.enabled));
  return {
    account,
    options,
    definitions: [...enabled, ...manager.engine.controllers].map(({ definition }) => definition),
    watches: cache.watches,
    handled: manager.handlers.loops.map(({ kind }) => kind),
    permissions,
    controllers: enabled,
  };
}
