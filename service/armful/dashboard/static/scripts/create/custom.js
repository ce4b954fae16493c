// The goal of someone who knows which policy they want. Its fields come from what the server says
// of the policy: its parameters and its needs.

import { field, folded, menu, number, sideBySide } from "../forms/fields.js";
import {
  AMOUNT,
  armsField,
  holdout,
  rewardType,
  rewardWindow,
  silence,
  stickiness,
  YES_OR_NO,
} from "./common.js";
import { ladderFields, ladderOf, returningCustomers, SALES } from "./prices.js";

/** The fields for each of the server's words for a need. */
const ARMS = {
  required: armsField(),
  optional: armsField("Leave it empty if each call brings its own `candidates`.", false),
  priced: ladderFields,
};
const RETURNING = { if_asked: stickiness(), by_default: returningCustomers };
/** Where feedback is not a reward, the server knows its type. */
const FEEDBACK = {
  duel: "Whether the first arm won",
  row: "A row of measurements",
  entry: "A measurement",
};

function rewardsFor({ arms, feedback, amounts }) {
  if (feedback !== "reward") return [[undefined, FEEDBACK[feedback]]];
  if (arms === "priced") return SALES;
  return amounts === "none" ? [YES_OR_NO] : [YES_OR_NO, AMOUNT];
}

const bounds = sideBySide(
  number("Lowest reward", "reward.min", { required: true, value: 0 }),
  number("Highest reward", "reward.max", { required: true }),
);

export function customGoal(policies) {
  const policyIn = (values) => policies.find(({ name }) => name === values.policy);

  function fields({ values }) {
    const { needs } = policyIn(values);
    return [
      parameterFields(policyIn(values)),
      ARMS[needs.arms],
      sideBySide(rewardType(rewardsFor(needs)), rewardWindow),
      () => needs.amounts === "bounded" && values.reward?.type === "real" && bounds,
    ];
  }

  function more({ values }) {
    const { feedback, sticky } = policyIn(values).needs;
    if (feedback !== "reward") return null;
    return sticky === "always" ? silence : [sideBySide(silence, RETURNING[sticky]), holdout()];
  }

  const names = policies.map(({ name }) => [name, name]);
  return {
    name: "custom",
    title: "Choose a policy",
    detail: "Duels, clustering and all the others.",
    fields: [
      menu("Policy", "policy", names, { hint: (values) => policyIn(values).summary }),
      fields,
    ],
    more,
    define: ({ policy, parameters, prices, cost, ...values }) => ({
      ...values,
      policy: { name: policy, ...parameters?.[policy] },
      ...(prices && { arms: ladderOf(prices, cost) }),
    }),
  };
}

function parameterFields({ name: policy, parameters: { properties, required = [] } }) {
  const parameter = (name) =>
    field(name, `parameters.${policy}.${name}`, {
      required: required.includes(name),
      sentAs: `policy.${name}`,
      placeholder: properties[name].default,
      hint: properties[name].description,
      read: (text) => parse(text, properties[name]),
    });
  const optional = Object.keys(properties).filter(
    (name) => name !== "name" && !name.endsWith("_steps") && !required.includes(name),
  );
  return [required.map(parameter), folded("Optional parameters", optional.map(parameter))];
}

/** JSON if it is that, and otherwise a word, such as `jeffreys`, which the server will check. */
function parse(text, schema) {
  const isArm = [schema, ...(schema.anyOf ?? [])].some((kind) => kind.maxLength);
  if (isArm) return text; // even if it looks like JSON
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
