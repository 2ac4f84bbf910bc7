import { beforeAll, expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { games, play, widgetCrd } from "./restated-bodies.js";

const cluster = useCluster();
beforeAll(() => cluster.serve(widgetCrd));

test.for(games.map((game) => [game[0].kind, game]))(
  "an apply of a %s that keelson would skip with no memo changes nothing",
  { timeout: 600_000 },
  async ([, game]) => {
    const [seed, rounds] = [Number(process.env.SEED ?? 1), Number(process.env.ROUNDS ?? 25)];
    const tally = await play(cluster.client, await cluster.namespace(), game, { seed, rounds });
    expect(Math.min(tally.skipped, tally.needed)).toBeGreaterThan(rounds / 5);
  },
);
