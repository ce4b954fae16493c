// The commands that send an experiment its first traffic.

import { card } from "../parts/card.js";
import { commands, firstRound } from "../parts/commands.js";

export const STARTERS_NOTE =
  "Your application makes these calls. A trial of them counts like any other.";

export const firstStepsCard = (experiment) =>
  card({ title: "Send the first decision", note: STARTERS_NOTE }, starters(experiment));

export function starters(experiment) {
  const { id, policy, reward } = experiment;
  const example = Math.min(Math.max(1, reward.min ?? 1), reward.max ?? Infinity);
  const call = callFor(experiment);
  const outcome =
    policy.name === "cluster_rows"
      ? { observation: Array(policy.features).fill(example) }
      : { reward: example, item: call.item?.id };
  const [choose, report] = firstRound(id, outcome, call);
  const event = (metric, value) => [
    `Report the event “${metric}”`,
    "events",
    { subject: choose[2].subject, metric, value },
  ];
  const [other] = Object.keys(experiment.metrics);
  const deciding = reward.metric == null ? report : event(reward.metric, example);
  return commands([choose, deciding, ...(other == null ? [] : [event(other)])]);
}

/** What a call must send besides its subject, or had better. */
function callFor({ policy, arms, blocks, holdout }) {
  if (arms.some((arm) => arm.factor != null)) return { item: { id: "mug", price: 12, cost: 5 } };
  if (blocks?.strata.length) {
    return { context: Object.fromEntries(blocks.strata.map((name) => [name, "example"])) };
  }
  if (policy.name !== "auto") return {};
  const candidates = arms.length ? undefined : ["a", "b"];
  const baseline = holdout ? (candidates?.[0] ?? arms.find((arm) => arm.active)?.id) : undefined;
  return { context: { device: "phone" }, candidates, baseline };
}
