// How an experiment is set up, and how to send it its first traffic.

import { date, duration, exact, rate } from "../format.js";
import { html } from "../html.js";
import { card, facts } from "../parts/card.js";
import { commands, firstRound } from "../parts/commands.js";

const SEVERAL = { first: "The first", last: "The last", max: "The highest", sum: "Their sum" };

export function settingsCard({ experiment, actions }) {
  const { policy, reward, sticky, sticky_seconds: stickyFor, holdout } = experiment;
  const tools = html`
    <button type="button" class="quiet loss" @click=${actions.remove}>Delete experiment</button>
  `;
  const stickiness = `Keep their arm${stickyFor ? ` for ${duration(stickyFor)}` : ""}`;
  return card(
    { title: "Settings", tools },
    facts("settings", [
      ["Policy", html`<code>${policy.name}</code>`],
      policy.floor > 0 && ["Always exploring", `${rate(policy.floor)} of traffic`],
      ["Reward", reward.type === "binary" ? "Yes or no" : "An amount"],
      ["Reward window", duration(reward.window_seconds)],
      ["No reward means", reward.missing === "zero" ? "Zero" : "Not observed"],
      ["Repeated rewards", `${SEVERAL[reward.aggregate]} counts`],
      ["Returning visitors", sticky ? stickiness : "Get a new decision"],
      holdout > 0 && ["Holdout", `${rate(holdout)} of traffic`],
      experiment.tolerance != null && ["A tie is within", exact(experiment.tolerance)],
      ["Created", date(experiment.created_at)],
    ]),
  );
}

export function firstStepsCard({ id, policy, reward, arms }) {
  const example = Math.min(Math.max(1, reward.min ?? 1), reward.max ?? Infinity);
  const outcome =
    policy.name === "cluster_rows"
      ? { observation: Array(policy.features).fill(example) }
      : { reward: example };
  const call = { context: { device: "phone" }, ...(!arms.length && { candidates: ["a", "b"] }) };
  return card(
    {
      title: "Send the first decision",
      note: "Your application makes these two calls. A trial of them counts like any other.",
    },
    commands(firstRound(id, outcome, policy.name === "auto" ? call : {})),
  );
}
