// Every outcome that the arms are compared on: the reward first, then the guardrails and the rest.

import { count, date, moment, share } from "../format.js";
import { html, nothing } from "../html.js";
import { card } from "../parts/card.js";
import { table } from "../parts/table.js";
import { gainColumns, rowsAgainst } from "./gains.js";
import { badge, named } from "./standing.js";

export function metricsCard({ experiment: { control, reward }, report, traits }) {
  if (!report.decisions || !(traits.isTest || report.metrics.length)) return nothing;
  const { arms, capped, covariate } = report;
  const deciding = { id: reward.metric ?? traits.rewardName, type: reward.type, decides: true };
  const outcomes = [
    // Where arms differ in value, the reward's change is in reward × value. The arms show that.
    ...(traits.hasValues ? [] : [{ ...deciding, arms, capped, covariate }]),
    ...report.metrics.toSorted((a, b) => b.guardrail - a.guardrail),
  ];
  const retired = new Set(arms.filter((arm) => !arm.active).map((arm) => arm.id));
  const rows = outcomes.flatMap((outcome) =>
    rowsAgainst(control, outcome.arms, outcome)
      .filter(({ arm }) => !retired.has(arm.id))
      .map((row) => ({ ...row, group: outcome })),
  );
  if (!rows.length) return nothing;
  const name = { title: "Metric", cell: ({ group }) => heading(group) };
  const note =
    control == null
      ? "Choose a control in the settings, and each arm is compared with it."
      : html`Each arm against the control, ${named(control)}. A change is coloured once its whole
          range is on one side of zero.`;
  return card({ title: "Metrics", note }, table("Metrics", [name, ...gainColumns(rows)], rows));
}

function heading({ id, decides, guardrail, better, arms, since, ready_at, capped, covariate }) {
  const isBreached = arms.some(({ standing }) => standing === "worse");
  const guard = isBreached
    ? { tone: "bad", label: "Guardrail breached" }
    : { tone: "neutral", label: "Guardrail" };
  const remarks = [
    decides && "Decides the verdict.",
    better === "lower" && "Lower is better.",
    since && `Counted since ${date(since)}.`,
    ready_at && `Compared from ${moment(ready_at)}.`,
    capped > 0 && `${count(capped)} over the cap.`,
    covariate?.variance_reduction > 0 &&
      `“${covariate.field}” removes ${share(covariate.variance_reduction)} of the noise.`,
  ];
  return html`
    <bdi>${id}</bdi> ${guardrail ? badge(guard) : nothing}
    <small>${remarks.filter(Boolean).join(" ")}</small>
  `;
}
