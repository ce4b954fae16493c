// What an experiment's settings mean for how it is shown.

import { amount, points, rate } from "../format.js";

export function traitsOf({ policy, reward, arms }) {
  const isBinary = reward.type === "binary";
  const isClustering = policy.name.startsWith("cluster_");
  const hasValues = arms.some((arm) => arm.value !== 1);
  const comparesRates = isBinary && !hasValues;
  return {
    isClustering,
    hasValues,
    isRange: policy.name === "continuous",
    hasPrices: arms.some((arm) => arm.price != null),
    /** Duels and measurements earn nothing, so they have no arm to ship. */
    earns: !isClustering && policy.name !== "condorcet",
    rewardName: isBinary ? "Success rate" : "Average reward",
    reward: isBinary ? rate : amount,
    /** Reward × value, and a difference between two of those. */
    worth: comparesRates ? rate : amount,
    gain: comparesRates ? points : amount,
  };
}

/** "gain" or "loss" once an estimated difference is clear of zero. */
export function direction(estimate) {
  if (estimate?.interval?.[0] > 0) return "gain";
  return estimate?.interval?.[1] < 0 ? "loss" : null;
}
