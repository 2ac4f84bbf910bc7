/**
 * Who should hold each shard, given who does. Shares differ by at most one, and no plan with such shares moves
 * fewer shards. Carrying out any part of a plan leaves it unchanged, so replicas that look at different moments
 * of a handover still agree, and need no coordinator.
 */
export function assign(
  holders: readonly (string | undefined)[],
  members: readonly string[],
): (string | undefined)[] {
  const shares = members.toSorted().map((member) => ({ member, held: 0, room: 0 }));
  const shareOf = new Map<string | undefined, (typeof shares)[number]>();
  for (const share of shares) shareOf.set(share.member, share);
  const current = holders.map((holder) => shareOf.get(holder));
  for (const share of current) if (share) share.held++;

  // The larger shares go first to those that have one. Ranking by exact count would shift during a handover.
  const base = Math.floor(holders.length / shares.length);
  const ranked = [...shares.filter(({ held }) => held > base), ...shares.filter(({ held }) => held <= base)];
  ranked.forEach((share, rank) => (share.room = rank < holders.length % shares.length ? base + 1 : base));

  const plan = current.map((share) => {
    if (!share?.room) return undefined;
    share.room--;
    return share.member;
  });
  let open = 0;
  for (const { member, room } of shares) {
    for (let left = room; left > 0; left--) {
      open = plan.indexOf(undefined, open);
      plan[open] = member;
    }
  }
  return plan;
}
