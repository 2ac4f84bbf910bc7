// Each Secret with this label holds the kubeconfig of a member cluster, and its other labels choose the wave.
import { Manager } from "keelson";
import { rollout } from "./operator.js";

await new Manager({ fleet: { secrets: { labels: "example.com/cluster" } } }).add(rollout).run();
