import { test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { games, play } from "./kubectl-edits.js";
import { useBackup } from "./others-fields.js";

const cluster = useCluster();

test.skipIf(!cluster.kubectl).for(games(useBackup(cluster, "edits")))(
  "a $name ends as asked after random edits with kubectl",
  (game) => play(cluster, game, { seed: 1, rounds: 3 }),
);
