import { createInterface } from "node:readline";
import { loadConfig, Manager } from "keelson";
import { webapp } from "../../out/webapp.mjs";
import { begin, print } from "./measure.mjs";

await Promise.all([import("prom-client"), loadConfig()]);
const measure = begin();
createInterface(process.stdin).on("line", () => print({ cpuMs: measure.cpuMs() }));
await new Manager({ metrics: { port: 0 } }).add(webapp).start();
