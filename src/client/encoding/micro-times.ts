import { isRecord } from "../../core/json.js";
import { groupKindOf, type Kind } from "../../core/kind.js";

const eventTimes = ["/eventTime", "/series/lastObservedTime"];

/** The `MicroTime` fields. The server refuses them unless they have exactly six fractional digits. */
const pointersByKind = new Map([
  ["Lease.coordination.k8s.io", ["/spec/acquireTime", "/spec/renewTime"]],
  ["LeaseCandidate.coordination.k8s.io", ["/spec/pingTime", "/spec/renewTime"]],
  ["Event", eventTimes],
  ["Event.events.k8s.io", eventTimes],
]);

const shortTime = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,5}))?(Z|[+-]\d\d:\d\d)$/;

/** Pads those fields in a copy of an object, a merge patch or a JSON Patch. */
export function withMicroTimes(kind: Kind, body: unknown): unknown {
  const pointers = pointersByKind.get(groupKindOf(kind));
  if (!pointers) return body;

  const pad = (value: unknown, at: string): unknown => {
    if (pointers.includes(at)) return padTime(value);
    if (!isRecord(value) || !pointers.some((pointer) => pointer.startsWith(`${at}/`))) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, pad(field, `${at}/${key}`)]));
  };
  if (!Array.isArray(body)) return pad(body, "");
  return body.map((step: unknown) =>
    isRecord(step) && typeof step.path === "string" ? { ...step, value: pad(step.value, step.path) } : step,
  );
}

function padTime(value: unknown): unknown {
  const text: unknown = value instanceof Date ? value.toJSON() : value;
  const [, seconds, fraction = "", zone = ""] = (typeof text === "string" && shortTime.exec(text)) || [];
  return seconds ? `${seconds}.${fraction.padEnd(6, "0")}${zone}` : value;
}
