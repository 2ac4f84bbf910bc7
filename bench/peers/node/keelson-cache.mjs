import { defineKind, loadConfig, Manager } from "keelson";
import { Pod } from "keelson/kinds";
import { assignment, begin } from "./measure.mjs";

const Database = defineKind({ apiVersion: "example.com/v1", kind: "Database" });
const { resource, namespace, updates } = assignment();

// Loads what keelson imports on first use, since imports are measured apart.
await Promise.all([import("prom-client"), loadConfig()]);
const measure = begin();
const manager = new Manager({ metrics: { port: 0 } });
const informer = manager.cache.informer(resource === "pods" ? Pod : Database, { namespace });
const countUpdate = measure.countUpdates(updates);
informer.subscribe(({ type }) => type === "update" && countUpdate());
await manager.start();
if (!updates) await measure.synced(() => informer.list().length);
