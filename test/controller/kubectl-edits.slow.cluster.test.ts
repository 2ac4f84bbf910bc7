import { describe, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { games, play } from "./kubectl-edits.js";
import { useBackup } from "./others-fields.js";

const cluster = useCluster();
const Backup = useBackup(cluster, "slow-edits");

// Other games are played with, for example, SEEDS=7,8,9.
describe.skipIf(!cluster.kubectl).for((process.env.SEEDS ?? "2,3").split(","))("seed %s", (seed) => {
  test.for(games(Backup))(
    "a $name ends as asked after random edits with kubectl",
    { timeout: 600_000 },
    (game) => play(cluster, game, { seed, rounds: 15 }),
  );
});
