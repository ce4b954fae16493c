// The commands that send an experiment its first traffic.

import { card } from "../parts/card.js";
import { commands, firstRound } from "../parts/commands.js";

export const STARTERS_NOTE =
  "Your application makes these calls. A trial of them counts like any other.";

export const firstStepsCard = (experiment) =>
  card({ title: "Send the first decision", note: STARTERS_NOTE }, starters(experiment));

export function starters({ id, policy, reward, arms }) {
  const example = Math.min(Math.max(1, reward.min ?? 1), reward.max ?? Infinity);
  const outcome =
    policy.name === "cluster_rows"
      ? { observation: Array(policy.features).fill(example) }
      : { reward: example };
  const call = { context: { device: "phone" }, ...(!arms.length && { candidates: ["a", "b"] }) };
  return commands(firstRound(id, outcome, policy.name === "auto" ? call : {}));
}
