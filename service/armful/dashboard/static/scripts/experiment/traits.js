// What an experiment's settings and results mean for how it is shown.

import { aligned, amount, DAY, exact, rate } from "../format.js";
import { isReadOnly } from "../key.js";

export function traitsOf({ experiment, report, allowed }) {
  const { policy, reward, arms, control, locked } = experiment;
  const isBinary = reward.type === "binary";
  const isCatalogue = arms.some((arm) => arm.factor != null);
  const isPriceList = isCatalogue && experiment.period_seconds != null;
  const period = periodName(experiment.period_seconds);
  const isClustering = policy.name.startsWith("cluster_");
  const isLowerBetter = arms.length > 0 && arms.every((arm) => arm.value === -1);
  const hasValues = !isLowerBetter && arms.some((arm) => arm.value !== 1 || arm.budget);
  const values = new Map(arms.map((arm) => [arm.id, arm.value]));
  const valueOf = (arm) => values.get(arm.id) ?? 1;

  /** With decimals that suit the arms' means, so that a column lines up. */
  function formatFor(isRate, unit) {
    const width = ({ interval }) => (interval ? interval[1] - interval[0] : 0);
    const records = report.unlisted ? [...report.arms, report.unlisted] : report.arms;
    const typical = (read) => median(records.map((arm) => Math.abs(read(arm))));
    const format = aligned(
      typical((arm) => arm.mean),
      typical(width),
      isRate ? 100 : 1,
    );
    return (number) => format(number) + (isRate && number != null ? unit : "");
  }

  let rewardName = isBinary ? "Success rate" : "Average reward";
  if (isBinary && isLowerBetter) rewardName = "Rate";
  if (isPriceList) rewardName = `Units sold per ${period}`;
  const format = formatFor(isBinary, "%");
  const worthIn = (unit) => (report.scale === "rate" ? formatFor(true, unit) : amount);
  return {
    isClustering,
    isLowerBetter,
    hasValues,
    valueOf,
    isRange: policy.name === "continuous",
    canEdit: !isReadOnly() && !locked,
    canAddArm: allowed.includes("add_arm"),
    canChangeControl: allowed.includes("change_control"),
    /** It is run to compare arms with a control, and not to earn the most. */
    isTest: ["ab_test", "uniform"].includes(policy.name) && control != null,
    isCatalogue,
    isPriceList,
    period,
    /** The word for what shares an arm, or nothing if each call has its own. */
    unit: [experiment.assign_by === "group" && "group", isPriceList && "item", period]
      .filter(Boolean)
      .join("-"),
    hasPrices: arms.some((arm) => arm.price != null),
    /** Duels and measurements earn nothing, so they have no arm to ship. */
    earns: !isClustering && policy.name !== "condorcet",
    rewardName,
    rewardAxis: { format, tick: isBinary ? rate : exact, fromZero: isBinary },
    reward: format,
    /** Reward × value, and a difference between two of those. */
    worth: worthIn("%"),
    gain: worthIn(" pts"),
  };
}

const periodName = (seconds) =>
  seconds && ({ 3_600: "hour", [DAY]: "day", [7 * DAY]: "week" }[seconds] ?? "period");

/** Of those above zero. */
function median(numbers) {
  const sorted = numbers.filter(Boolean).sort((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)];
}

/** "gain" or "loss" once an estimated difference is clear of zero. */
export function direction(estimate, better = "higher") {
  const [low, high] = estimate?.interval ?? [];
  if (!(low > 0 || high < 0)) return null;
  return low > 0 === (better === "higher") ? "gain" : "loss";
}

/** The names of the guardrails that an arm is proved to break. */
export const breachedBy = (arm, { metrics }) =>
  metrics
    .filter((each) => each.guardrail)
    .filter((each) => each.arms.some(({ id, standing }) => id === arm && standing === "worse"))
    .map(({ id }) => id);
