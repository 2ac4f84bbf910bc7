/**
 * Who should hold each shard, given who does. Shares differ by at most one, and no plan with such shares moves
 * fewer shards. Carrying out any part of a plan leaves it unchanged, so replicas that look at different moments
 * of a handover still agree, and need no coordinator.
 */
export function assign(
  holders: readonly (string | undefined)[],
  members: readonly string[],
): (string | undefined)[] {
  const held = new Map(members.toSorted().map((member) => [member, 0]));
  for (const holder of holders) {
    if (holder !== undefined && held.has(holder)) held.set(holder, (held.get(holder) ?? 0) + 1);
  }

  // The larger shares go first to those that have one. Ranking by exact count would shift during a handover.
  const base = Math.floor(holders.length / held.size);
  const isLarge = (member: string) => Number((held.get(member) ?? 0) > base);
  const ranked = [...held.keys()].sort((a, b) => isLarge(b) - isLarge(a));
  const larger = new Set(ranked.slice(0, holders.length % held.size));
  const room = new Map([...held.keys()].map((member) => [member, larger.has(member) ? base + 1 : base]));

  const kept = holders.map((holder) => {
    const left = holder === undefined ? undefined : room.get(holder);
    if (holder === undefined || !left) return undefined;
    room.set(holder, left - 1);
    return holder;
  });
  const openings = [...room].flatMap(([member, left]) => Array<string>(left).fill(member)).reverse();
  return kept.map((holder) => holder ?? openings.pop());
}
