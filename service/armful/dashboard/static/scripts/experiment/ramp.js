// How much of the traffic the experiment has been given, and the way to give it more.

import { holdout as holdoutField } from "../create/common.js";
import { trafficField } from "../create/ab-test.js";
import { count, rate, share } from "../format.js";
import { openDialog } from "../forms/dialog.js";
import { html, nothing } from "../html.js";
import { button, card, facts } from "../parts/card.js";
import { bar } from "../parts/interval.js";
import { named } from "./standing.js";

const FIRST_HOLDOUT = 0.9;

/** What the holdout is shown. */
export function heldOn({ control }, { lift }) {
  const fallback = control == null ? "an even split" : named(control);
  if (lift?.against === "baseline") return "your own logic";
  return lift && lift.against !== "mixed" ? fallback : html`your own logic, or else ${fallback}`;
}

export function rampCard({ experiment, report, traits, actions }) {
  const { holdout, holdout_by: unit } = experiment;
  const { shadow } = report;
  if (!holdout && !shadow && !report.lift) return nothing;
  const isShadow = holdout === 1;
  const open = () =>
    openDialog({
      title: isShadow ? "Leave shadow" : "Change the holdout",
      fields: holdoutField(isShadow ? FIRST_HOLDOUT : holdout, {
        required: true,
        hint: ({ holdout: next }) => (next == null ? null : effectOf(next)),
      }),
      action: "Save",
      submit: (values) => actions.patch(values, `The holdout is now ${rate(values.holdout)}.`),
    });
  const tools = traits.canEdit && button(isShadow ? "Ramp up" : "Change the holdout", open);
  const whom = unit === "subject" ? "Visitors" : "Decisions";
  const note = holdout
    ? html`${whom} in the holdout get ${heldOn(experiment, report)}.`
    : "Nobody is held out, so the lift is no longer being measured.";
  return card(
    { title: "Ramp", note, tools },
    split(1 - holdout, [
      ["Served by the policy", rate(1 - holdout)],
      ["Held out", rate(holdout)],
      shadow && ["Decisions in shadow", count(shadow.decisions)],
      shadow?.agreement != null && [
        "The policy agreed with",
        share(shadow.active ? shadow.recent_agreement : shadow.agreement),
      ],
    ]),
  );
}

function effectOf(holdout) {
  if (holdout === 1) return "This is shadow: the policy watches and learns, and serves nobody.";
  if (holdout === 0) return "The policy serves everyone, and its lift can no longer be measured.";
  return `The policy serves the other ${rate(1 - holdout)}. Keep about 10% to measure its lift.`;
}

export function trafficCard({ experiment: { traffic, control }, traits, actions }) {
  if (traffic === 1) return nothing;
  const open = () =>
    openDialog({
      title: "Change the traffic",
      fields: trafficField(traffic),
      action: "Save",
      submit: (values) => actions.patch(values, `${rate(values.traffic)} are now in the test.`),
    });
  return card(
    {
      title: "Traffic",
      note: html`Visitors outside the test see ${named(control)}, and are not counted.`,
      tools: traits.canEdit && button("Change the traffic", open),
    },
    split(traffic, [
      ["In the test", rate(traffic)],
      ["Outside it", rate(1 - traffic)],
    ]),
  );
}

const split = (part, figures) =>
  html`<div class="meter">${bar(part, "--accent")} ${facts("totals", figures)}</div>`;
