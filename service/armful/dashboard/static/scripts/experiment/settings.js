// How an experiment is set up.

import { date, duration, exact, rate } from "../format.js";
import { html } from "../html.js";
import { card, facts } from "../parts/card.js";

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
