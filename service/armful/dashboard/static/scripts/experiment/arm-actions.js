// Adding, correcting and retiring arms.

import { changeName, costField, doubtSpread } from "../create/prices.js";
import { openDialog } from "../forms/dialog.js";
import { field, number } from "../forms/fields.js";
import { need, tidy } from "../forms/reading.js";
import { html, nothing } from "../html.js";
import { named } from "../parts/card.js";
import { notice, whileSaying } from "../parts/notices.js";
import { traitsOf } from "./traits.js";

const TAKEN = "An arm has that name already.";

/** `add` and `patch` send a change, and then confirm it with the words that they are given. */
export function armActions(live, { add, patch, foresee }) {
  const arms = () => live.data.experiment.arms;
  const foreseePatch = (arm, body) => foresee({ arms: { [arm]: body } });

  async function retire(arm) {
    const effects = await foreseePatch(arm, { active: false }).catch(({ message }) => message);
    openDialog({
      title: html`Retire ${named(arm)}?`,
      fields: html`
        <p>It will stop getting traffic. Its history is kept, and you can restore it later.</p>
        ${effects ? notice("warn", effects) : nothing}
      `,
      action: "Retire",
      submit: () => patch(arm, { active: false }, `“${arm}” is retired.`),
    });
  }

  const restore = (arm) =>
    whileSaying("Restoring…", patch(arm, { active: true }, `“${arm}” is back.`));

  function addArm() {
    const traits = traitsOf(live.data);
    const armOf = ({ change, ...values }) => ({
      ...(traits.isLowerBetter && { value: -1 }),
      ...(change == null ? values : { id: changeName(change), factor: tidy(1 + change) }),
    });
    openDialog({
      title: "Add an arm",
      fields: traits.isCatalogue
        ? changeField(arms())
        : [nameField(arms()), worthFields(traits, { cost: arms()[0]?.cost ?? 0 }, arms())],
      action: "Add",
      doubt: (values) => foresee({ new_arm: armOf(values) }),
      submit: (values) => add(armOf(values), `“${armOf(values).id}” is added.`),
    });
  }

  function editArm(id) {
    const arm = arms().find((each) => each.id === id);
    const others = arms().filter((each) => each !== arm);
    openDialog({
      title: html`Correct ${named(id)}`,
      fields: worthFields(traitsOf(live.data), arm, others),
      action: "Save",
      doubt: (_, edited) => foreseePatch(id, edited),
      submit: (_, edited) => patch(id, edited, `“${id}” is corrected.`),
    });
  }

  return { retire, restore, addArm, editArm };
}

const nameField = (arms) =>
  field("Name", "id", {
    required: true,
    hint: "Your application must be ready to show it.",
    refusals: { arm_exists: TAKEN },
    read(id) {
      need(!arms.some((arm) => arm.id === id), TAKEN);
      return id;
    },
  });

const changeField = (arms) =>
  number("Price change, in percent", "change", {
    percent: true,
    required: true,
    above: -100,
    sentAs: "factor",
    hint: "From each item's own price.",
    check: (change) =>
      need(!arms.some((arm) => arm.factor === tidy(1 + change)), "An arm has that change already."),
  });

function worthFields({ hasPrices, hasValues }, { price, cost, budget, value = 1 }, others) {
  if (!hasPrices) {
    return (
      hasValues && [
        number("Value", "value", { required: true, value, hint: "What a reward is worth." }),
        field("Budget", "budget", { value: budget, hint: "Its name, if the arm spends from one." }),
      ]
    );
  }
  const prices = others.filter((arm) => arm.active && arm.price != null).map((arm) => arm.price);
  return [
    number("Price", "price", {
      required: true,
      above: 0,
      value: price,
      doubt: (own) => (own === price ? null : doubtSpread([own, ...prices])),
    }),
    costField(cost),
  ];
}
