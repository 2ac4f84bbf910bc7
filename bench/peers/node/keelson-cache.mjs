import { defineKind, Manager } from "keelson";
import { Pod } from "keelson/kinds";
import { assignment, begin } from "./measure.mjs";

const Database = defineKind({ apiVersion: "example.com/v1", kind: "Database" });
const { resource, namespace } = assignment();

// Starting the manager loads what keelson imports on first use, which the start-up work measures.
const manager = new Manager({ metrics: { port: 0 } });
await manager.start();
const measure = begin();
const informer = manager.cache.informer(resource === "pods" ? Pod : Database, { namespace });
informer.subscribe(({ type }) => type === "update" && measure.countUpdate());
await informer.synced;
await measure.synced(() => informer.list().length);
