// What an experiment's settings and results mean for how it is shown.

import { aligned, exact, rate } from "../format.js";
import { isReadOnly } from "../key.js";

export function traitsOf({ experiment: { policy, reward, arms, control, locked }, report }) {
  const isBinary = reward.type === "binary";
  const isClustering = policy.name.startsWith("cluster_");
  const hasValues = arms.some((arm) => arm.value !== 1);
  const values = new Map(arms.map((arm) => [arm.id, arm.value]));
  const valueOf = (arm) => values.get(arm.id) ?? 1;

  function formatFor(weigh, isRate, unit) {
    const width = ({ interval }) => (interval ? interval[1] - interval[0] : 0);
    const records = report.unlisted ? [...report.arms, report.unlisted] : report.arms;
    const typical = (read) => median(records.map((arm) => Math.abs(read(arm) * weigh(arm))));
    const format = aligned(
      typical((arm) => arm.mean),
      typical(width),
      isRate ? 100 : 1,
    );
    return (number) => format(number) + (isRate && number != null ? unit : "");
  }

  const format = formatFor(() => 1, isBinary, "%");
  return {
    isClustering,
    hasValues,
    valueOf,
    isRange: policy.name === "continuous",
    canEdit: !isReadOnly() && !locked,
    /** It is run to compare arms with a control, and not to earn the most. */
    isTest: ["ab_test", "uniform"].includes(policy.name) && control != null,
    isCatalogue: arms.some((arm) => arm.factor != null),
    hasPrices: arms.some((arm) => arm.price != null),
    /** Duels and measurements earn nothing, so they have no arm to ship. */
    earns: !isClustering && policy.name !== "condorcet",
    rewardName: isBinary ? "Success rate" : "Average reward",
    rewardAxis: { format, tick: isBinary ? rate : exact, fromZero: isBinary },
    reward: format,
    /** Reward × value, and a difference between two of those. */
    worth: formatFor(valueOf, isBinary && !hasValues, "%"),
    gain: formatFor(valueOf, isBinary && !hasValues, " pts"),
  };
}

/** Of those above zero. */
function median(numbers) {
  const sorted = numbers.filter(Boolean).sort((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)];
}

/** "gain" or "loss" once an estimated difference is clear of zero. */
export function direction(estimate) {
  if (estimate?.interval?.[0] > 0) return "gain";
  return estimate?.interval?.[1] < 0 ? "loss" : null;
}
