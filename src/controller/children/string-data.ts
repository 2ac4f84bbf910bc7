// The server moves a Secret's `stringData` into `data`, but records the applier as the holder of `stringData`. Nobody
// then holds the key in `data`, and no later apply removes it. So keelson applies `data` alone.
import { isRecord, type JsonObject } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import { isSecret } from "../../core/secrets.js";
import type { Body, KindFacts } from "../view/view.js";
import type { Path } from "./field-set.js";
import type { Overlay } from "./overlay.js";

/** A Secret with its `stringData` in `data`, where it wins as on the server. What is not text is left for the server to refuse. */
export function withDataOnly(secret: Body): Body {
  const { stringData, data = {}, ...rest }: JsonObject & Body = { ...secret };
  if (!isRecord(stringData) || !(data === null || isRecord(data))) return secret;
  const entries = Object.entries(stringData).filter(([, value]) => value !== undefined);
  if (entries.some(([, value]) => typeof value !== "string")) return secret;
  const encoded = entries.map(
    ([key, value]) => [key, Buffer.from(String(value)).toString("base64")] as const,
  );
  const all = { ...data, ...Object.fromEntries(encoded) };
  return { ...rest, ...(Object.keys(all).length > 0 && { data: all }) };
}

/** Whether a child is a Secret that may hold a key which an earlier release of keelson applied, and this body leaves out. */
export function mayHaveDroppedKeys({ kind, isPartial }: KindFacts, cached: KubeObject, body: Body): boolean {
  if (!isSecret(kind)) return false;
  if (isPartial) return "stringData" in body;
  const dataOf = (secret: Body) => ("data" in secret && isRecord(secret.data) ? secret.data : {});
  const asked = dataOf(withDataOnly(body));
  return Object.keys(dataOf(cached)).some((key) => !Object.hasOwn(asked, key));
}

/** The keys that this owner's last apply gave as `stringData`, that the body leaves out, and that nobody has written since. */
export function droppedStringData({ claims, isInBody }: Overlay, spared: readonly Path[]): Path[] {
  const given = claims.ours.at(["f:stringData"])?.children.keys() ?? [];
  const isHeld = (key: string) =>
    claims.others.some(({ fields }) => fields.has(["f:data", key]) || fields.has(["f:stringData", key])) ||
    spared.some(([map, name = key]) => map === "f:data" && name === key);
  return [...given].map((key) => ["f:data", key]).filter((path) => !isInBody(path) && !isHeld(path[1] ?? ""));
}
