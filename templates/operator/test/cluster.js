import { shareCluster } from "keelson/testing";

// One real control plane for the whole run. The first run downloads it.
export default async () => (await shareCluster()).stop;
