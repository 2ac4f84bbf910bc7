// Runs against the cluster that your kubeconfig names, and installs the Definition CRD there.

import { Manager } from "keelson";
import { CustomResourceDefinition } from "keelson/kinds";
import { Definition } from "./definition.js";
import { addComposites } from "./operator.js";

const manager = new Manager({ leaderElection: { name: "composite" } });
await manager.client.apply(CustomResourceDefinition, Definition.crd(), { fieldManager: "composite" });
await addComposites(manager).run();
