// The process of one generation. It touches no cluster until its code has loaded and its predecessor has drained.
import { once } from "node:events";
import { Client } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import { groupKindOf } from "../../core/kind.js";
import { Manager } from "../../manager/manager.js";
import { untilTerminated } from "../../manager/signals.js";
import { unregister } from "../../webhook/register.js";
import { webhookServer } from "../../webhook/server.js";
import { exitCodes, exitWith } from "../exit.js";
import { addTo, loadOperator } from "../operator/operator.js";
import { configFor, managerOptionsFor } from "../operator/settings.js";
import { installInNamed, installLocally, rehearsalRbac } from "./install.js";
import type { Assignment, Go, Report } from "./messages.js";

await exitWith(async () => {
  const termination = untilTerminated(undefined);
  process.on("disconnect", () => termination.abort());
  // The arguments that follow the assignment are the module's, and it must find only those.
  const [assignment = ""] = process.argv.splice(2, 1);
  await develop(JSON.parse(assignment) as Assignment, termination.signal).catch((error: unknown) => {
    if (!termination.signal.aborted) throw error;
  });
  return exitCodes.success;
});

async function develop({ module, flags, isLocal }: Assignment, signal: AbortSignal): Promise<void> {
  const operator = await loadOperator(module, flags.name);
  const { name, resources, webhooks } = operator;
  const config = await configFor({ namespace: flags.namespace });
  const options = managerOptionsFor(operator, flags);
  const rbac = isLocal ? await rehearsalRbac(operator, options, { name, namespace: config.namespace }) : [];
  report({ type: "loaded" });
  const [{ inspectorPort }] = (await once(process, "message", { signal })) as [Go];

  await using installer = new Client({ config });
  await (isLocal
    ? installLocally(installer, operator, rbac, signal)
    : installInNamed(installer, operator, signal));
  // With only the generated RBAC, a permission that is missing shows now and not in production.
  const impersonate = { user: `system:serviceaccount:${config.namespace}:${name}` };
  const manager = new Manager({
    ...options,
    inspector: { port: inspectorPort ?? options.inspector?.port ?? 0 },
    config: rbac.length > 0 ? { ...config, user: { ...config.user, impersonate } } : config,
  });
  await using server = isLocal && webhooks.length > 0 ? webhookServer({ webhooks, port: 0 }) : undefined;
  // A predecessor that crashed has left its webhooks registered.
  if (isLocal) await unregister({ client: installer, name });
  await server?.listen({ client: manager.client, signal });
  await server?.register({ client: installer, name, namespace: options.namespace, signal });
  report({ type: "installed", crds: resources.map(groupKindOf) });

  await addTo(manager, operator);
  const running = manager.run({ signal });
  manager.start().then(() => report({ type: "started", inspector: manager.urls.inspector ?? "" }), ignore);
  await running;
}

function report(message: Report): void {
  process.send?.(message, ignore);
}
