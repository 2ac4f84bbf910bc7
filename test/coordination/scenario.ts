import { expect } from "vitest";
import { Fleet } from "./fleet.js";
import { failure } from "./memory-leases.js";

/** Drives a fleet through faults, and knows which replicas should be at work once they have passed. */
export function scenario(seed, start) {
  const fleet = new Fleet(seed);
  const { clock } = fleet;
  const below = (limit) => Math.floor(clock.random() * limit);
  const live = [];
  const any = () => live[below(live.length)];
  const remove = () => (live.length > 1 ? live.splice(below(live.length), 1)[0] : undefined);
  const briefly = (begin, end) => {
    const replica = any();
    begin(replica);
    clock.after(below(30_000), () => live.includes(replica) && end(replica));
  };
  const usualLatency = () => 1 + below(20);
  const acts = {
    join() {
      const replica = start(fleet, { drainMs: below(3_000), skewMs: below(7_200_000) - 3_600_000 });
      replica.latencyMs = usualLatency;
      live.push(replica);
    },
    leave: () => remove()?.stop(),
    kill: () => remove()?.freeze(),
    deleteMember() {
      const members = fleet.server.all().filter(({ metadata }) => metadata.name.includes("-member-"));
      fleet.server.delete(members[below(members.length)]?.metadata.name);
    },
    stall: () =>
      briefly(
        (replica) => replica.freeze(),
        (replica) => replica.resume(),
      ),
    partition: () =>
      briefly(
        (replica) => replica.partition(),
        (replica) => replica.heal(),
      ),
    flake: () =>
      briefly(
        (replica) => (replica.fault = () => ["lose reply", "hang", failure(500, "InternalError")][below(6)]),
        (replica) => replica.heal(),
      ),
    lag: () =>
      briefly(
        (replica) => (replica.latencyMs = () => below(below(12_000))),
        (replica) => (replica.latencyMs = usualLatency),
      ),
  };
  const chaos = async (steps, gapMs) => {
    const choices = [acts.join, ...Object.values(acts)];
    for (let step = 0; step < steps; step++) {
      choices[below(choices.length)]();
      await fleet.advance(below(gapMs));
    }
  };
  return { fleet, live, acts, chaos, below };
}

export function expectEven({ fleet, live }, shards) {
  expect(fleet.overlaps).toEqual([]);
  const held = live.map((replica) => replica.held);
  expect(new Set(held.flat()).size).toBe(shards);
  const counts = held.map(({ length }) => length);
  expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
  expect(fleet.server.all()).toHaveLength(shards + live.length);
  expect(live.filter(({ outcome, status }) => outcome || status.draining.length > 0)).toEqual([]);
}
