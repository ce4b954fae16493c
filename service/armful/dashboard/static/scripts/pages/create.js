// The form for a new experiment.

import { create, foresee, getAll } from "../api.js";
import { abTestGoal } from "../create/ab-test.js";
import { nameField } from "../create/common.js";
import { customGoal } from "../create/custom.js";
import { earnGoal, personaliseGoal, tuneGoal } from "../create/goals.js";
import { priceGoal } from "../create/prices.js";
import { trialGoal } from "../create/trial.js";
import { field, folded, oneOf } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { html } from "../html.js";
import { forget } from "../kept.js";
import { Live } from "../live.js";
import { pageHead } from "../parts/card.js";
import { whenLoaded } from "../parts/notices.js";

const KEPT_AS = "create";

export function createPage({ show, signal }) {
  const live = new Live(load, draw, signal);
  let goals;

  async function load() {
    const usual = [earnGoal, abTestGoal, personaliseGoal, priceGoal, trialGoal, tuneGoal];
    return (goals ??= [...usual, customGoal(await getAll("policies"))]);
  }

  const goalNamed = (name) => goals.find((goal) => goal.name === name);
  const definitionOf = ({ goal, ...values }) => goalNamed(goal).define(values);
  const doubt = (values) => foresee(values.id, { creation: definitionOf(values) });

  async function submit(values) {
    await create(definitionOf(values));
    forget(KEPT_AS);
    if (!signal.aborted) location.hash = `#/experiments/${values.id}`;
  }

  function cancel() {
    forget(KEPT_AS);
    location.hash = "#/";
  }

  function goalFields({ values }) {
    const { fields, more } = goalNamed(values.goal);
    return [fields, folded("More settings", field("Description", "description"), more)];
  }

  function card() {
    const fields = [
      nameField("home-page-banner"),
      oneOf("What do you want to do?", "goal", goals),
      goalFields,
    ];
    const spec = { fields, action: "Create experiment", doubt, submit, cancel, keptAs: KEPT_AS };
    return html`<div class="card">${form(spec)}</div>`;
  }

  function draw() {
    show(html`<div class="narrow">${pageHead("New experiment")} ${whenLoaded(live, card)}</div>`);
  }

  draw();
  live.refresh();
}
