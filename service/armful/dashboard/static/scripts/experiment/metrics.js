// Every outcome that is compared: the reward first, then the guardrails and the rest.

import { count, date, duration, moment, sentences, share } from "../format.js";
import { html, nothing } from "../html.js";
import { badge, card, named, tags } from "../parts/card.js";
import { table } from "../parts/table.js";
import { BREACHED, gainColumns, rewardOutcome, rowsAgainst, unitRemark } from "./gains.js";

const COLOURING = `A change is coloured once its whole range is on one side of zero. It compares the
  sides at the same times, so it may not be just one figure less the other.`;

export function metricsCard(view) {
  const { experiment, report, traits } = view;
  if (!report.decisions || !(traits.isTest || report.metrics.length)) return nothing;
  const tables = metricsTables(view);
  const note =
    experiment.control == null && !experiment.holdout
      ? "Choose a control or a holdout in the settings, to have something to compare with."
      : COLOURING;
  return tables.length ? card({ title: "Metrics", note }, tables) : nothing;
}

/** The policy against its holdout, and each active arm against the control. */
export function metricsTables(view) {
  const { experiment, report, traits } = view;
  const { control } = experiment;
  const { arms, capped, covariate } = report;
  const metrics = report.metrics
    .map((metric) => ({ ...experiment.metrics[metric.id], ...metric }))
    .sort((a, b) => b.guardrail - a.guardrail);
  const blocked = report.lift_verdict?.blocked_by ?? [];
  const lifts = metrics
    .filter(({ lift }) => lift)
    .map(({ lift, ...outcome }) => ({
      means: [lift.policy_mean, lift.holdout_mean],
      gain: lift,
      outcome: { ...outcome, isBreached: blocked.includes(outcome.id) },
    }));

  // Where arms differ in value, the reward's change is in reward × value. The arms show that.
  const deciding = { ...rewardOutcome(view), decides: true, arms, capped, covariate };
  const outcomes = traits.hasValues || traits.isCatalogue ? metrics : [deciding, ...metrics];
  const active = new Set(arms.filter((arm) => arm.active).map((arm) => arm.id));
  const gains = outcomes
    .flatMap((outcome) => rowsAgainst(control, outcome.arms, outcome))
    .filter(({ name }) => active.has(name));

  const name = { title: "Metric", cell: ({ outcome }) => heading(outcome) };
  const part = (title, rows, sides) =>
    rows.length > 0 &&
    html`<h3>${title}</h3>
      ${table(
        "Metrics",
        [name, ...gainColumns(rows, sides)],
        rows.map((row) => ({ ...row, group: row.outcome })),
      )}`;
  return [
    part("The policy against the holdout", lifts, ["With the policy", "Held out"]),
    control == null
      ? part("Each arm", gains, ["Result", null])
      : part(html`Each arm against ${named(control)}`, gains, ["Result", "Control"]),
  ].filter(Boolean);
}

function heading(outcome) {
  const { since, ready_at: ready, after_seconds: after, capped, covariate } = outcome;
  const remarks = sentences(
    outcome.decides && "Decides the verdict.",
    unitRemark(outcome),
    outcome.aggregate === "mean" && "The average of its events.",
    outcome.per && `Per “${outcome.per}”.`,
    after && `From ${duration(after)} to ${duration(outcome.window_seconds)} later.`,
    outcome.better === "lower" && "Lower is better.",
    since && `Counted since ${date(since)}.`,
    ready && `Compared from ${moment(ready)}.`,
    capped > 0 && `${count(capped)} over the cap.`,
    covariate?.variance_reduction > 0 &&
      `“${covariate.field}” removes ${share(covariate.variance_reduction)} of the noise.`,
  );
  return html`
    <bdi>${outcome.id}</bdi>
    ${outcome.isBreached ? badge(BREACHED) : tags(outcome.guardrail && "Guardrail")}
    <small>${remarks}</small>
  `;
}
