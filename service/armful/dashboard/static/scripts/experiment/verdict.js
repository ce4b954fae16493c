// The top of an experiment's page: the verdict, the totals and any warnings.

import { amount, count, plural, rate, share, signed } from "../format.js";
import { html, nothing } from "../html.js";
import { facts } from "../parts/card.js";
import { prose } from "../parts/notices.js";
import { standingOf } from "./standing.js";
import { direction } from "./traits.js";

export function verdict({ experiment, report, traits, actions }) {
  const standing = standingOf(experiment, report);
  const isPinned = experiment.pinned_arm != null;
  const canShip = standing.ship != null && traits.earns;
  // One button for both, so that focus stays on it.
  const button = html`
    <button
      type="button"
      class=${isPinned ? "" : "primary"}
      @click=${() => (isPinned ? actions.unpin() : actions.ship(standing.ship))}
    >
      ${isPinned ? "Unpin" : report.verdict.state === "winner" ? "Ship the winner" : "Ship it"}
    </button>
  `;
  return html`
    <section class="card verdict ${standing.tone}" aria-label="Verdict">
      <div class="finding">
        <div>
          <h2 aria-live="polite">${standing.headline}</h2>
          <p>${prose(standing.summary)}</p>
        </div>
        ${traits.canEdit && (isPinned || canShip) ? button : nothing}
      </div>
      ${report.plan ? progress(report) : nothing}
      ${report.decisions ? totals(experiment, report, traits) : nothing}
    </section>
    <div class="warnings">
      ${report.warnings.map(
        ({ detail }) =>
          html`<p class="notice warn"><strong>Check this.</strong> ${prose(detail)}</p>`,
      )}
    </div>
  `;
}

function progress({ plan, verdict }) {
  const { subjects, enrolled, settled, complete, days_left: days } = plan;
  if (complete || verdict.state !== "collecting") return nothing;
  return html`
    <div class="plan">
      <progress aria-label="The plan" value=${plan.progress}></progress>
      <p class="hint">
        ${share(plan.progress)} of the way. ${count(enrolled)} of at most ${count(subjects)}
        subjects are in, and ${count(settled)} have a final result.
        ${days == null ? nothing : `At most ${plural(Math.ceil(days), "day")} to go.`}
      </p>
    </div>
  `;
}

function totals({ reward }, { decisions, arms, unlisted, lift, catalogue }, traits) {
  const sum = (name) => arms.reduce((total, arm) => total + arm[name], unlisted?.[name] ?? 0);
  let outcomes = ["Results", count(sum("rewarded"))];
  if (traits.earns && reward.type === "binary") outcomes = ["Successes", count(sum("reward_sum"))];
  else if (traits.earns) outcomes = ["Total reward", amount(sum("reward_sum"))];
  return facts("totals", [
    ["Decisions", count(decisions)],
    outcomes,
    ["Awaiting a reward", count(sum("pending"))],
    catalogue && ["Profit", amount(catalogue.profit)],
    direction(lift) && lift.relative != null && ["Lift", signed(rate)(lift.relative)],
  ]);
}
