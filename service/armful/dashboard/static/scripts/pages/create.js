// The form for a new experiment.

import { call, getAll } from "../api.js";
import { customGoal } from "../create/custom.js";
import { GOALS } from "../create/goals.js";
import { html, nothing } from "../html.js";
import { Live } from "../live.js";
import { choice, field, form } from "../parts/forms.js";
import { loading, trouble } from "../parts/notices.js";

const REWARD_TYPES = [
  ["", "Yes or no, such as a click or a sale"],
  ["real", "An amount, such as an order's value"],
];
const WINDOWS = [
  [60, "1 minute"],
  [600, "10 minutes"],
  [3_600, "1 hour"],
  [86_400, "1 day"],
  [604_800, "7 days"],
  [2_592_000, "30 days"],
];
const SILENCES = [
  ["", "It counts as zero"],
  ["ignore", "It is left out"],
];
const RETURNS = [
  ["", "Get a new decision each time"],
  ["sticky", "Keep the arm that they first got"],
];

export function createPage({ show, signal }) {
  const live = new Live(load, draw, signal);
  let goals, goal;

  async function load() {
    goals ??= { ...GOALS, custom: customGoal(await getAll("policies"), draw) };
    goal ??= goals.earn;
    return goals;
  }

  async function submit(values) {
    const body = { ...commonPart(values), ...goal.define(values) };
    const { id } = await call("POST", "experiments", { body });
    if (!signal.aborted) location.hash = `#/experiments/${id}`;
  }

  const goalChoice = ([value, option]) =>
    choice({
      ...option,
      type: "radio",
      name: "goal",
      value,
      checked: option === goal,
      onChange() {
        goal = option;
        draw();
      },
    });

  const fields = () => html`
    ${field("Name", "name", {
      required: true,
      pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,127}",
      placeholder: "home-page-banner",
      hint: "Your code uses it. Letters, digits, dots, dashes and underscores.",
    })}
    <fieldset>
      <legend>What do you want to do?</legend>
      <div class="choices">${Object.entries(goals).map(goalChoice)}</div>
    </fieldset>
    ${goal.fields()} ${commonFields(goal)}
  `;

  function draw() {
    const cancel = html`<a class="button" href="#/">Cancel</a>`;
    const card = () =>
      html`<div class="card">
        ${form({ fields: fields(), action: "Create experiment", submit, cancel })}
      </div>`;
    show(html`
      <div class="narrow">
        <header class="page-head"><h1>New experiment</h1></header>
        ${trouble(live)} ${live.data ? card() : live.error ? nothing : loading}
      </div>
    `);
  }

  draw();
  live.refresh();
}

const commonFields = (goal) => html`
  <div class="side-by-side">
    ${field("A reward is", "type", { options: REWARD_TYPES })}
    ${field("It arrives within", "window", {
      options: WINDOWS,
      value: 86_400,
      hint: "Later rewards do not count. A shorter window gives an earlier verdict.",
    })}
  </div>
  <details>
    <summary>More settings</summary>
    ${field("Description", "description")}
    <div class="side-by-side">
      ${field("If no reward arrives", "missing", {
        options: SILENCES,
        hint: "Leave it out only if you report failures too.",
      })}
      ${field("Returning visitors", "sticky", {
        options: RETURNS,
        hint: "A visitor is known by the `subject` of the call.",
      })}
    </div>
    ${field("Holdout, in percent", "holdout", {
      type: "number",
      min: 0,
      max: 99,
      value: goal.holdout ?? 0,
      hint: "This much traffic is kept out of the learning, to measure what it gains.",
    })}
  </details>
`;

/** Defaults are left unsaid, as some policies have their own. */
const commonPart = (values) => ({
  id: values.name,
  description: values.description.trim() || undefined,
  reward: {
    type: values.type || undefined,
    window_seconds: Number(values.window),
    missing: values.missing || undefined,
  },
  sticky: Boolean(values.sticky),
  holdout: values.holdout / 100,
});
