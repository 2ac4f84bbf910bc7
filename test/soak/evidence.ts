import { ConfigMap, Secret } from "keelson/kinds";
import { lookedAt, Widget } from "./operator.js";

const mostFamilies = 10;

/**
 * Describes each Widget that is stuck, with its children, as the server and each cache have them. A Widget is stuck
 * if its runs fail, if a problem names it, or if a cache differs from the server about it or a child.
 */
export async function describeStuck(client, replicas, problems) {
  const lists = [Widget, ConfigMap, Secret].map((kind) => client.list(kind, { namespace: "default" }));
  const live = (await Promise.all(lists)).flat().map(describe);
  const answers = await Promise.all(replicas.map((replica) => replica.ask("evidence")));
  const caches = answers.map(({ cached }) => cached.map(describe));

  const differences = caches.flatMap((cached) => [...missing(cached, live), ...missing(live, cached)]);
  const suspects = [...answers.flatMap(({ failing }) => failing), ...problems, ...differences];
  const families = [...new Set(suspects.flatMap((text) => familyOf(text) ?? []))].slice(0, mostFamilies);
  const places = [
    ["the server", live],
    ...caches.map((cached, at) => [`the cache of ${replicas[at].name}`, cached]),
  ];
  return families.flatMap((family) =>
    places.flatMap(([place, lines]) => [
      `${family} in ${place}:`,
      ...lines
        .filter((line) => familyOf(line) === family)
        .sort()
        .map((line) => `  ${line}`),
    ]),
  );
}

/** Every child's name starts with its Widget's. */
const familyOf = (text) => text.match(/(widget|source)-\d+/)?.[0];

function missing(lines, from) {
  const present = new Set(from);
  return lines.filter((line) => !present.has(line));
}

function describe({ kind, metadata }) {
  const { name, uid, resourceVersion, creationTimestamp, deletionTimestamp, ownerReferences } = metadata;
  return [
    `${kind} ${name} ${uid}@${resourceVersion} created ${creationTimestamp}`,
    deletionTimestamp && `deleted ${deletionTimestamp}`,
    metadata.annotations?.[lookedAt] && `looked for at ${metadata.annotations[lookedAt]}`,
    ownerReferences && `owned by ${ownerReferences.map((owner) => owner.uid)}`,
  ]
    .filter(Boolean)
    .join(", ");
}
