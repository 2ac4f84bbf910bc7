import { join } from "node:path";
import { Manager } from "../manager/manager.js";
import { webhookServer } from "../webhook/server.js";
import type { ClusterFlags, OperatorFlags, PortFlags, ReplicaFlags } from "./flags.js";
import { certificatesFor } from "./manifests/webhooks.js";
import { addTo, loadOperator } from "./operator/operator.js";
import { configFor, managerOptionsFor } from "./operator/settings.js";

export interface RunFlags extends ClusterFlags, OperatorFlags, ReplicaFlags, PortFlags {
  readonly webhookPort?: number | undefined;
  readonly webhookCertDir?: string | undefined;
}

/** Loads an operator's module, and sets up the manager that `keelson run` runs. */
export async function operatorManager(module: string | undefined, flags: RunFlags): Promise<Manager> {
  const operator = await loadOperator(module, flags.name);
  const { name, webhooks } = operator;
  const options = managerOptionsFor(operator, flags);
  const config = await configFor(flags);
  const manager = new Manager({ ...options, config });
  if (webhooks.length > 0) {
    const { webhookPort: port, webhookCertDir: folder, host } = flags;
    const certificates = folder
      ? { certFile: join(folder, "tls.crt"), keyFile: join(folder, "tls.key") }
      : certificatesFor({ name, namespace: config.namespace });
    manager.add(webhookServer({ webhooks, port, host, certificates }));
  }
  await addTo(manager, operator);
  return manager;
}
